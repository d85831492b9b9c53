"""Prompt sizes and calls of guidance and learning, on the ExpSeek authors' released data.

python -m benchmarks.learning RECORDED_ROLLOUTS_FOLDER EXP-KB.json

The knowledge model is scripted and on loopback, so these are costs, not quality.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from expseek import Settings
from expseek.evaluation.rollouts import Bench
from expseek.evaluation.saved_runs import read_runs
from expseek.knowledge import KnowledgeBase, Triplet, import_file
from expseek.learning.cases import cases_of
from expseek.learning.lessons import Study
from expseek.learning.topics import file_triplets
from expseek.learning.triplets import write_triplets
from expseek.traces import Trace
from tests.support.loopback import Loopback
from tests.support.school import Teacher
from tests.support.scripted import Script


def sizes(prompts: list[str]) -> str:
    lengths = list(map(len, prompts))
    return f"{len(prompts)} calls, mean {mean(lengths):,.0f} and most {max(lengths):,} characters"


def guidance(bench: Bench, teacher: Teacher, runs: list[Trace], bank: Path) -> str:
    revision = import_file(bench.agent.knowledge, bank).revision
    steps = [(run, count) for run in runs for count in range(1, len(run["steps"]) + 1)]
    for run, count in steps:
        bench.agent.guide({**run["run"], "revision": revision}, list(run["steps"][:count])).advise()
    return f"{len(steps)} interventions: {sizes(teacher.prompts('guide'))}"


def triplets(bench: Bench, teacher: Teacher, runs: list[Trace]) -> str:
    for run in runs:
        bench.agent.traces.put(run)
    cases = cases_of(runs, retried=False)
    write_triplets(Study(bench, bench.agent.knowledge, cases))
    failed = sum(len(case.wrong) for case in cases)
    return f"{failed} failed runs: {sizes(teacher.prompts('triplets'))}"


def topics(settings: Settings, teacher: Teacher, bank: list[Triplet]) -> Iterator[str]:
    """In batches of 20, as they would come from learning. Copies differ by a number."""
    for times in (1, 10):
        own = settings.changed(home=settings.home / f"topics-{times}")
        bench, knowledge = Bench(own), KnowledgeBase(own)
        copies = [
            Triplet(
                **each.model_dump(exclude={"id"}) | {"behaviour": str(copy), "origin": "learned"}
            )
            for copy in range(times)
            for each in bank
        ]
        teacher.asked.clear()
        for start in range(0, len(copies), 20):
            study = Study(bench, knowledge, [])
            file_triplets(study, copies[start : start + 20])
            knowledge.commit("File", put=study.harvest.put)
        found = len(knowledge.snapshot().topics("process"))
        spent = sum(map(len, teacher.prompts("names")))
        yield f"{len(copies)} triplets: {found} topics, {spent:,} prompt characters"


def main(rollouts: Path, bank: Path) -> None:
    teacher, runs = Teacher(names={"labels": []}), read_runs([rollouts], "agent")
    with TemporaryDirectory() as home, Loopback(Script(guide=teacher)) as server:
        settings = Settings(home=home, base_url=server.url, model="agent", guide_model="guide")
        bench = Bench(settings)
        print(guidance(bench, teacher, runs, bank))
        print(triplets(bench, teacher, runs))
        entries = bench.agent.knowledge.snapshot().entries("process")
        print(*topics(settings, teacher, [e for e in entries if isinstance(e, Triplet)]), sep="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
