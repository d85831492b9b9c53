"""Fits the gate's entropy bands to graded runs."""

from expseek.learning.calibration.dosing import unless_better_tried
from expseek.learning.calibration.fitting import calibrate, worth_storing
from expseek.learning.calibration.reporting import as_document, summary

__all__ = ["as_document", "calibrate", "summary", "unless_better_tried", "worth_storing"]
