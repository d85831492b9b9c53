"""What a method of calibration finds for one kind of step."""

from typing import Literal, NamedTuple

from expseek.learning.calibration.logistic import Curves
from expseek.learning.calibration.measures import Limits
from expseek.learning.calibration.samples import Floats

RESAMPLES = 1000

Verdict = Literal["usable", "weak", "undecided"]
"""`undecided` means that there is too little data to tell."""


class Fit(NamedTuple):
    signal: str
    verdict: Verdict
    reason: str
    curve: Curves
    band: Limits | None
    scores: Floats
    """For each step, what the reported AUROC and KS are measured on."""
    aurocs: Floats
    """That AUROC in resamples of the questions."""
    fired: Floats | None
    """For each step, the firing probability that recall and false alarms are measured on."""
