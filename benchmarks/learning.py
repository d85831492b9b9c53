"""Calls and prompt sizes of learning, beside those measured from the ExpSeek authors' code."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.figures import Figure
from benchmarks.prompts import AUTHORS
from benchmarks.recorded import NO_DATA, bank_file, recorded_runs, recording_settings
from benchmarks.rig import Rig
from expseek import Settings
from expseek.evaluation.rollouts import Bench
from expseek.knowledge import Triplet, import_file
from expseek.learning.cases import cases_of
from expseek.learning.methods import learning_method
from expseek.learning.study import Study
from expseek.learning.topics import file_triplets
from expseek.learning.triplets import write_triplets
from tests.support.scripted import prompt_of


def learning(rig: Rig) -> Iterator[Figure]:
    if not (runs := recorded_runs(rig, quick=None)):
        yield Figure("Learning", skipped=NO_DATA)
        return
    bench = Bench(settings := recording_settings(rig))
    import_file(knowledge := bench.agent.knowledge, bank_file(rig))
    for run in runs:
        bench.agent.traces.put(run)
    cases = cases_of(runs)
    method = learning_method(settings, bench.agent.models.guide)
    write_triplets(Study(bench, knowledge, cases, method.room), method.find_mistakes)
    sizes, failed = _sizes(rig), sum(len(case.wrong) for case in cases)
    yield Figure(f"Calls for each of {failed} failed runs", len(sizes) / failed, "", 2, AUTHORS)
    yield Figure("Their prompt characters, mean", mean(sizes), "", 141_000, AUTHORS)
    yield Figure("Their prompt characters, most", max(sizes))

    bank = [e for e in knowledge.snapshot().entries("process") if isinstance(e, Triplet)]
    yield Figure(f"Topics for {len(bank)} triplets", _file(settings, bank, 1), "", 35, AUTHORS)
    once, times = sum(_sizes(rig)), rig.size(10, 2)
    _file(settings, bank, times)
    measure = f"Topic prompt characters for {times} times the triplets"
    yield Figure(measure, sum(_sizes(rig)), "", once, f"for {len(bank)}")


def _sizes(rig: Rig) -> list[int]:
    return [len(prompt_of(body)) for body in rig.kept()]


def _file(settings: Settings, bank: list[Triplet], times: int) -> int:
    """In batches of 20, as they would come from learning. Returns the number of topics."""
    bench = Bench(settings.changed(home=settings.home / f"topics-{times}"))
    knowledge = bench.agent.knowledge
    method = learning_method(settings, bench.agent.models.guide)
    copies = [
        Triplet(**each.model_dump(exclude={"id"}) | {"behaviour": str(copy), "origin": "learned"})
        for copy in range(times)
        for each in bank
    ]
    for start in range(0, len(copies), 20):
        study = Study(bench, knowledge, [], method.room)
        file_triplets(study, copies[start : start + 20], method.label_topics)
        knowledge.commit("File", put=study.harvest.put)
    return len(knowledge.snapshot().topics("process"))
