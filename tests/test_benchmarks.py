import json
import subprocess
import sys

from benchmarks.__main__ import ROWS
from tests.support.runs import REPOSITORY

NEED_DATA = {"intervention", "learning", "calibration"}


def quick_run(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--json", *arguments]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_rows_run_and_those_without_their_data_say_so(tmp_path):
    names = [row for row in ROWS if row not in ("served", "viewer")]  # These start whole programs.
    rows = quick_run("--data", tmp_path, *names)
    assert list(rows) == names
    for name, figures in rows.items():
        assert {figure["skipped"] is not None for figure in figures} == {name in NEED_DATA}
        assert {figure["value"] is None for figure in figures} == {name in NEED_DATA}
    assert [figure["met"] for figure in rows["prefix"]] == [True, None, True, True]


def test_the_rows_on_recorded_runs_run(shared_data):
    rows = quick_run("--data", shared_data, *NEED_DATA)
    assert all(figure["skipped"] is None for figures in rows.values() for figure in figures)
    assert rows["intervention"][0]["value"] == 1
