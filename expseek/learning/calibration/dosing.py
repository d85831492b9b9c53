"""Moves the answer band to where guidance was seen to fix more than it broke."""

from typing import Any

import numpy as np

from expseek.knowledge import Calibration
from expseek.learning.calibration.answers import Answer
from expseek.learning.calibration.measures import Limits, firing, rates
from expseek.learning.calibration.placement import band_for_share
from expseek.learning.calibration.samples import Floats
from expseek.traces import Trace, answer_grades

_SHARES = (0.25, 0.5, 0.75)
_EVERY_ANSWER = Limits(0.0, 0.0)
LEAST_TRIALS = 20
_LEAST_CHANGES = 5
_PRICE = 0.02  # Guiding 50 more answers must fix one more.


def is_trial(run: Trace) -> bool:
    """Its first answer was guided whatever its entropy, so it shows what guidance does."""
    first = next((step for step in run["steps"] if step["answer"]), None)
    if not first or not first["gate"] or run["run"]["options"].get("method") == "paper":
        return False
    graded = answer_grades(run).keys() >= {s["index"] for s in run["steps"] if s["answer"]}
    return graded and first["gate"]["trigger"] == "always" and first["entropy"] is not None


def dosed(band: Calibration, answers: list[Answer], runs: list[Trace]) -> Calibration:
    """`band` as it is, if the trials among `runs` are too few or changed too little."""
    trials = sorted(at for at in {answer.run for answer in answers} if is_trial(runs[at]))
    if len(trials) < LEAST_TRIALS:
        return band
    rows = [_trial(runs[at], band.signal) for at in trials]
    values, before, after = np.array(rows, dtype=float).T
    gains = after - before
    effect: dict[str, Any] = {
        "n": len(rows),
        "fixed": int((gains > 0).sum()),
        "broken": int((gains < 0).sum()),
    }
    if np.count_nonzero(gains) < _LEAST_CHANGES:
        return band.model_copy(update={"report": {**band.report, "guidance": effect}})
    limits = _best_band(values, gains)
    report = {**band.report, "guidance": effect, "reason": "set by what guidance fixed and broke"}
    report |= rates(firing(values, limits), before == 0) if limits else {}
    report["verdict"] = "usable" if limits else "unhelpful"
    lower, upper = limits or (None, None)
    return band.model_copy(
        update={"usable": bool(limits), "lower": lower, "upper": upper, "report": report}
    )


def _trial(run: Trace, signal: str) -> tuple[float, bool, bool]:
    """The first answer's signal, whether it was right, and whether the last answer was."""
    grades = answer_grades(run)
    first, last = min(grades), max(grades)
    return run["steps"][first]["signals"][signal], grades[first], grades[last]


def _best_band(values: Floats, gains: Floats) -> Limits | None:
    def worth(band: Limits) -> float:
        return float(firing(values, band) @ (gains - _PRICE))

    best = max([*(band_for_share(values, share) for share in _SHARES), _EVERY_ANSWER], key=worth)
    return best if worth(best) > 0 else None
