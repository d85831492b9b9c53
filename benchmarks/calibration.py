"""The paper's calibration beside a scikit-learn bootstrap loop, on the same recorded runs."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.figures import Figure
from benchmarks.recorded import NO_DATA, recorded_runs
from benchmarks.rig import Rig, cpu_clock, cpu_seconds, require
from expseek.learning.calibration.bands import RESAMPLES
from expseek.learning.calibration.fitting import AS_PUBLISHED, calibrate, cross_validated
from expseek.learning.calibration.samples import choose_origin, sample_of
from expseek.settings import STEP_KINDS, Settings
from expseek.traces import Trace


def calibration(rig: Rig) -> Iterator[Figure]:
    settings = Settings()
    if not (runs := recorded_runs(rig, settings.model, quick=None)):
        yield Figure("Calibration", skipped=NO_DATA)
        return
    start = cpu_clock()
    theirs = with_scikit_learn(runs, settings, rig.size(RESAMPLES, 2))
    loop = cpu_clock() - start
    _, ours = calibrate(runs, settings, AS_PUBLISHED)
    same = rig.quick or np.allclose([ours.lower, ours.upper], theirs, rtol=0.2)
    require(same, f"scikit-learn's band is {theirs}, and ours {ours.lower} to {ours.upper}")
    for procedure, target in ((AS_PUBLISHED, 0.1), (cross_validated(), None)):
        spent = cpu_seconds(calibrate, runs, settings, procedure)
        yield Figure(
            f"CPU, {procedure.name} method", spent, "s", loop, "scikit-learn", at_most=target
        )


def with_scikit_learn(runs: list[Trace], settings: Settings, resamples: int) -> list[float]:
    random = np.random.default_rng(0)
    bands = {}
    for kind in STEP_KINDS:
        sample = sample_of(runs, choose_origin(runs, settings), kind)
        classes = [np.flatnonzero(sample.wrong), np.flatnonzero(~sample.wrong)]
        thresholds = []
        for _ in range(resamples):
            drawn = np.concatenate([random.choice(members, len(members)) for members in classes])
            fit = LogisticRegression(C=1e9)
            fit.fit(sample.signals["mean"][drawn, None], sample.wrong[drawn])
            thresholds.append(-fit.intercept_[0] / fit.coef_[0, 0])
        bands[kind] = np.percentile(thresholds, [2.5, 97.5]).tolist()
    return bands["answer"]
