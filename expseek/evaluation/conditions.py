"""What a kept reply or rollout depends on: everything, but for what is known not to matter.

So a new setting, prompt or line of code counts without being listed here.
"""

import hashlib
from pathlib import Path
from typing import Any

import expseek
from expseek.evaluation.cache import fingerprint
from expseek.graph.serving import documents_digest
from expseek.knowledge import Snapshot
from expseek.models.replay import weights_stamp
from expseek.run import Agent
from expseek.settings import RUN_OPTIONS, STORAGE_OPTIONS, Settings

# A run that times out is a failure, and is made again anyway.
_NEVER_ALTER_A_RUN = {*STORAGE_OPTIONS, "workers", "timeout", "max_experiences"}
# These reach a reply only through its request, or the name and address that it is kept under.
_IN_THE_REQUEST = {
    *RUN_OPTIONS, "docs", "guide_model", "guide_base_url", "judge_model", "judge_base_url",
}  # fmt: skip


def reply_conditions(settings: Settings) -> str:
    return fingerprint([_package(), _values(settings, _IN_THE_REQUEST)])


def rollout_conditions(agent: Agent, knowledge: Snapshot, own_code: str) -> str:
    """Not the seed, which adds rollouts, nor learned lessons, which every `learn` changes."""
    settings = agent.settings
    advised_by = [*knowledge.experiences("advice"), *knowledge.experiences("worked")]
    briefed_from = [
        entry.text
        for entry in (*advised_by, *knowledge.entries("skill"))
        if entry.origin != "learned" and agent.policy.is_briefed
    ]
    return fingerprint(
        [
            _package(),
            _values(settings, {"seed"}),
            own_code,
            agent.policy.step_tokens,
            documents_digest(settings),
            [weights_stamp(model.name) for model in vars(agent.models).values()],
            sorted(briefed_from),
        ]
    )


def _values(settings: Settings, left_out: set[str]) -> dict[str, Any]:
    keys = {name for name in Settings.model_fields if name.endswith("api_key")}
    return settings.model_dump(mode="json", exclude=_NEVER_ALTER_A_RUN | keys | left_out)


def _package() -> str:
    root, digest = Path(expseek.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.parent.name != "__pycache__":
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
