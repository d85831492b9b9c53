"""How often a real judge grades as labelled: python -m benchmarks.judge MODEL [CASES.jsonl]."""

import json
import sys
from pathlib import Path

from expseek import Settings
from expseek.evaluation.grading import Grader
from expseek.models.roles import open_models

CASES = Path(__file__).parents[1] / "tests" / "evaluation" / "grading.jsonl"


def main(model: str, path: str | Path = CASES) -> None:
    grader = Grader(open_models(Settings(judge_model=model)).judge)
    cases = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    as_labelled = 0
    for case in cases:
        grade = grader.grade(case["question"], case["answer"], [case["gold"]])
        if grade["correct"] == case["right"]:
            as_labelled += 1
        else:
            print(f"Missed: {case} ({grade['reason']})", flush=True)
    print(f"{as_labelled} of {len(cases)} were graded as labelled.")


if __name__ == "__main__":
    main(*sys.argv[1:])
