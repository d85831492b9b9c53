"""Fits the gate's entropy bands to graded runs."""

from expseek.learning.calibration.fitting import calibrate
from expseek.learning.calibration.replacing import unless_better_founded, worth_storing
from expseek.learning.calibration.reporting import as_document, outweighed, summary

__all__ = [
    "as_document",
    "calibrate",
    "outweighed",
    "summary",
    "unless_better_founded",
    "worth_storing",
]
