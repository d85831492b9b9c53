"""Times the paper's calibration beside a scikit-learn bootstrap loop on the same runs.

python benchmarks/calibration.py RUNS
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from expseek.evaluation.saved_runs import read_runs
from expseek.learning.calibration import calibrate
from expseek.learning.calibration.fits import RESAMPLES
from expseek.learning.calibration.samples import choose_origin, sample_of
from expseek.settings import STEP_KINDS, Settings
from expseek.traces import Trace

TARGET = 0.1


def with_expseek(runs: list[Trace], settings: Settings) -> list[float | None]:
    answer = calibrate(runs, settings)[-1]
    return [answer.lower, answer.upper]


def with_scikit_learn(runs: list[Trace], settings: Settings) -> list[float | None]:
    random = np.random.default_rng(0)
    bands = {}
    for kind in STEP_KINDS:
        sample = sample_of(runs, choose_origin(runs, settings), kind)
        classes = [np.flatnonzero(sample.wrong), np.flatnonzero(~sample.wrong)]
        thresholds = []
        for _ in range(RESAMPLES):
            drawn = np.concatenate([random.choice(members, len(members)) for members in classes])
            fit = LogisticRegression(C=1e9)
            fit.fit(sample.signals["mean"][drawn, None], sample.wrong[drawn])
            thresholds.append(-fit.intercept_[0] / fit.coef_[0, 0])
        bands[kind] = np.percentile(thresholds, [2.5, 97.5]).tolist()
    return bands["answer"]


def timed(name: str, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    band = work()
    seconds = time.perf_counter() - started
    print(f"{name:<18} {seconds:7.3f} s   answer band {band}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="a file or folder of graded runs")
    paper = Settings(method="paper")
    runs = read_runs([parser.parse_args().runs], paper.model)
    loop = timed("scikit-learn loop", lambda: with_scikit_learn(runs, paper))
    ours = timed("paper method", lambda: with_expseek(runs, paper))
    timed("default method", lambda: with_expseek(runs, paper.changed(method="default")))
    print(f"paper method / scikit-learn loop: {ours / loop:.3f} (target: at most {TARGET})")
    return int(ours / loop > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
