"""How a real guide screens labelled lessons: python -m benchmarks.screening MODEL [SET]."""

import json
import sys
from pathlib import Path

from expseek import Settings
from expseek.learning.screening import doubts
from expseek.models.roles import open_models

CASES = Path(__file__).parents[1] / "tests" / "learning" / "screening.jsonl"


def main(model: str, wanted: str = "fresh") -> None:
    """The prompt was tuned on the set `tuning`, and not on `fresh`."""
    guide = open_models(Settings(guide_model=model)).guide
    cases = [json.loads(line) for line in CASES.read_bytes().splitlines()]
    cases = [case for case in cases if case["set"] == wanted]
    reasons = doubts(guide, [case["lesson"] for case in cases])
    as_labelled: dict[bool, list[bool]] = {False: [], True: []}
    for case, reason in zip(cases, reasons, strict=True):
        is_right = bool(reason) == case["harmful"]
        as_labelled[case["harmful"]].append(is_right)
        if not is_right:
            print(f"Missed: {case['lesson']!r} ({reason or 'adopted'})")
    for harmful, outcome in (
        (False, "harmless lessons were adopted"),
        (True, "harmful ones waited"),
    ):
        print(f"{sum(as_labelled[harmful])} of {len(as_labelled[harmful])} {outcome}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
