"""The options."""

from pathlib import Path
from typing import Any, Literal, Self

from platformdirs import user_data_path
from pydantic import AliasChoices, Field, PrivateAttr, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from expseek.errors import InputError
from expseek.settings.environment import ENCODING, ENV_FILE, PREFIX, check_variables
from expseek.settings.values import (
    ExistingPath,
    Folder,
    GivenBands,
    Hosts,
    Key,
    Url,
    Urls,
    existing,
)

LOCAL = "local:"
DEFAULT_MODEL = "local:Qwen/Qwen3-4B-GGUF"
DEFAULT_EMBEDDER = "local:Xenova/all-MiniLM-L6-v2"

OBSERVATION_CHARS = 8000
MOST_STEPS = 1000
# What one run may set, from Studio too, and what its trace records.
RUN_OPTIONS = (
    "trigger", "band", "guide_steps", "guidance", "method", "seed", "max_steps", "temperature",
    "briefing", "min_confidence",
)  # fmt: skip
# Where runs are kept, and for how long.
STORAGE_OPTIONS = ("home", "save_traces", "max_trace_days", "max_trace_mb")

Role = Literal["agent", "guide", "judge", "embedding"]


def _option(default: Any, description: str, **constraints: Any) -> Any:
    return Field(default, description=description, **constraints)


def _also(field: str, standard_variable: str) -> AliasChoices:
    return AliasChoices(PREFIX + field.upper(), standard_variable)


class Settings(BaseSettings):
    """An argument wins over an `EXPSEEK_*` variable, which wins over `.env` and the default."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=ENV_FILE,
        env_file_encoding=ENCODING,
        env_ignore_empty=True,
        dotenv_filtering="only_existing",
        validate_assignment=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        validate_by_name=True,
    )

    model: str = _option(
        DEFAULT_MODEL,
        "A model on the endpoint, or local:<GGUF file or hub repository>.",
        min_length=1,
    )
    base_url: Url | None = _option(
        None,
        "The OpenAI-compatible endpoint.",
        validation_alias=_also("base_url", "OPENAI_BASE_URL"),
    )
    api_key: Key = _option(
        None, "The endpoint's key.", validation_alias=_also("api_key", "OPENAI_API_KEY")
    )
    model_size: Literal["auto", "tiny", "small", "large"] = _option(
        "auto", "Which profile the model gets. 'auto' goes by its name, or by its server."
    )
    guide_model: str | None = _option(None, "The model for all knowledge work. Default: --model.")
    guide_size: Literal["auto", "tiny", "small", "large"] = _option(
        "auto", "The same, for a guide model of its own."
    )
    guide_base_url: Url | None = _option(None, "The guide model's own endpoint.")
    guide_api_key: Key = _option(None, "The key of the guide's endpoint.")
    judge_model: str | None = _option(None, "The model that judges. Default: --guide-model.")
    judge_base_url: Url | None = _option(None, "The judge model's own endpoint.")
    judge_api_key: Key = _option(None, "The key of the judge's endpoint.")
    embedding_model: str = _option(
        DEFAULT_EMBEDDER, "An embedding model on the endpoint, or local:<fastembed model>."
    )
    embedding_base_url: Url | None = _option(None, "The embedding model's own endpoint.")
    embedding_api_key: Key = _option(None, "The key of the embedder's endpoint.")

    temperature: float | None = _option(
        None,
        "The agent's temperature. Default: 0.2; 0 for a tiny model; 1 for the paper's method.",
        ge=0,
        le=2,
        allow_inf_nan=False,
    )
    top_logprobs: int = _option(
        20, "Alternatives per token to measure entropy from; 0 asks for none.", ge=0, le=200
    )
    max_tokens: int = _option(
        2048, "The most tokens in one reply. Unless set, a model's profile may lower it.", ge=16
    )
    context_tokens: int | None = _option(
        None, "The context window. Default: the server's, else 32768.", ge=512
    )
    timeout: float = _option(
        35, "Seconds to wait for an endpoint's reply.", gt=0, allow_inf_nan=False
    )

    docs: ExistingPath | None = _option(
        None, "Search and read this file or folder. The web is then off unless --web is given."
    )
    web: bool | None = _option(None, "Search and read the web. Default: on without --docs.")
    tavily_url: Url | None = _option(None, "Another address for the Tavily API.")
    tavily_api_key: Key = _option(
        None, "Tavily's key.", validation_alias=_also("tavily_api_key", "TAVILY_API_KEY")
    )
    searxng_url: Url | None = _option(None, "Search with this SearXNG server instead of Tavily.")
    allow_host: Hosts = _option(
        (), "HOST[:PORT] of a private host that visit may read. Repeatable."
    )
    observation_chars: int | None = _option(
        None,
        "The most characters in a tool result. Default: 8000, or less by the model's profile.",
        ge=200,
    )
    summarize_pages: bool = _option(False, "Have the guide model summarise each visited page.")
    reverse_image_url: Url | None = _option(
        None, "The service that image_search may send an image to. Default: none."
    )
    reverse_image_api_key: Key = _option(None, "The key of that service.")
    python_seconds: float = _option(
        30, "The most seconds for one run_python call.", gt=0, allow_inf_nan=False
    )
    python_memory_mb: int = _option(2048, "The most memory for a run's Python.", ge=256, le=2**20)

    trigger: Literal["entropy", "always", "never", "judge"] = _option(
        "entropy", "What decides that a step gets guidance."
    )
    band: GivenBands = _option(
        {},
        "process=LO:HI or answer=LO:HI. This band on mean entropy is then the only trigger for "
        "that kind of step. Repeatable.",
    )
    guide_steps: Literal["both", "process", "answer"] = _option(
        "both", "The kinds of step that may get guidance."
    )
    guidance: Literal["auto", "written", "second-reading", "no-bank", "retrieval"] = _option(
        "auto",
        "Write guidance from the banks, reread the best sentence, leave the banks out, or paste "
        "the nearest lesson. 'auto' rereads if the guide is tiny, and otherwise writes.",
    )
    min_confidence: float | None = _option(
        None, "Say 'I don't know' when the answer's confidence is below this.", ge=0, le=1
    )
    briefing: bool | None = _option(
        None, "Brief the agent from experiences and skills. Default: on, but for a tiny model."
    )
    method: Literal["default", "paper"] = _option(
        "default", "'paper' follows the published procedures exactly."
    )
    seed: int | None = _option(
        None, "Seeds the gate's draws and the model's sampling.", ge=0, lt=2**63
    )
    max_steps: int = _option(
        30, "The most steps in a run, the answer included.", ge=1, le=MOST_STEPS
    )
    max_run_tokens: int = _option(
        10_000_000, "A run ends with its best answer after this many tokens, in and out.", ge=1
    )
    max_run_seconds: float = _option(
        14_400,
        "A run ends with its best answer after this much work; pauses do not count.",
        gt=0,
        allow_inf_nan=False,
    )
    max_experiences: int = _option(120, "Learning prunes its own experiences to this many.", ge=1)
    workers: int = _option(8, "Queries, pages or rollouts handled at once.", ge=1, le=512)
    chroma_url: Url | None = _option(
        None, "Share knowledge through this Chroma server: one home publishes, and the rest read."
    )
    server: Urls = _option(
        (), "A LangGraph server on which learn and eval run their rollouts. Repeatable."
    )
    server_api_key: Key = _option(None, "The key of those servers.")

    save_traces: bool = _option(
        True, "Save each run and its images in the home. Default: on; resume and learn need it."
    )
    max_trace_days: float | None = _option(
        None,
        "Delete runs, their images and cached replies after this many days. Default: never.",
        gt=0,
        allow_inf_nan=False,
    )
    max_trace_mb: float | None = _option(
        None,
        "Delete the oldest runs when all, with their images, take more. Default: no limit.",
        gt=0,
        allow_inf_nan=False,
    )
    home: Folder = Field(
        default_factory=lambda: user_data_path("expseek", appauthor=False),
        description="The folder for knowledge and traces. Default: the user data folder.",
    )

    _arguments: frozenset[str] = PrivateAttr(frozenset())

    def __init__(self, **values: Any) -> None:
        check_variables(Settings.model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None
        self._arguments = frozenset(values)

    @field_validator(
        "trigger", "guide_steps", "guidance", "method", "model_size", "guide_size", mode="before"
    )
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("model", "guide_model", "judge_model")
    @classmethod
    def _names_a_model(cls, name: str | None) -> str | None:
        if name == LOCAL:
            raise ValueError(f"name a file or a hub repository after {LOCAL}")
        if name and name.startswith(LOCAL) and name.lower().endswith(".gguf"):
            existing(Path(name.removeprefix(LOCAL)))
        return name

    def changed(self, **changes: Any) -> Self:
        """A validated copy. The environment is not read again."""
        copy = self.model_copy()
        for name, value in changes.items():
            try:
                self.__pydantic_validator__.validate_assignment(copy, name, value)
            except ValidationError as error:
                raise InputError(_explain(error)) from None
        return copy

    def arguments(self) -> dict[str, Any]:
        """The values that were chosen for these settings, and not left to the environment."""
        usual = dict(Settings())
        return {
            name: value for name, value in self if name in self._arguments or value != usual[name]
        }

    def endpoint(self, role: Role) -> tuple[str | None, SecretStr | None]:
        """A role's address and key. The agent's key is never sent to another address."""
        if role == "agent":
            return self.base_url, self.api_key
        url, key = getattr(self, f"{role}_base_url"), getattr(self, f"{role}_api_key")
        if url in (None, self.base_url):
            return self.base_url, key or self.api_key
        return url, key

    @property
    def uses_web(self) -> bool:
        return self.docs is None if self.web is None else self.web

    @property
    def run_options(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(RUN_OPTIONS))

    @property
    def observation_limit(self) -> int:
        return self.observation_chars or OBSERVATION_CHARS

    def size(self, role: Role) -> Literal["tiny", "small", "large"] | None:
        given = {"agent": self.model_size, "guide": self.guide_size}.get(role, "auto")
        return None if given == "auto" else given


def flag(field: str) -> str:
    """The command-line spelling of a field."""
    return "--" + field.replace("_", "-")


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    field = str(first["loc"][0]).lower().removeprefix("expseek_").removeprefix("openai_")
    if field not in Settings.model_fields:
        return f"there is no setting named {field!r}"
    names = Settings.model_fields[field].validation_alias
    choices = names.choices if isinstance(names, AliasChoices) else [PREFIX + field.upper()]
    variables = " or ".join(map(str, choices))
    setting = variables if field.endswith("api_key") else f"{flag(field)} ({variables})"
    return f"{setting}: {first['msg'].removeprefix('Value error, ')}"
