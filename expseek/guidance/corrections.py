"""The user's corrections: stores and withdraws them, and finds the one for a run."""

from expseek.errors import InputError
from expseek.guidance.paraphrase import is_same_question
from expseek.knowledge import Experience, KnowledgeBase, Source
from expseek.knowledge.records import Mistake, digest
from expseek.knowledge.snapshot import Contents
from expseek.records import Correction, Run
from expseek.text import clip

_MOST_CHARS = 4000


def written(run_id: str, run: Run, wrong: str, answer: str, why: str) -> Experience:
    """Its id is its question's, so that an import can tell an earlier answer from a later one."""
    if len(answer) + len(why) > _MOST_CHARS:
        raise InputError(f"an answer and its reason may have {_MOST_CHARS:,} characters in all")
    return Experience(
        id=digest("correction", run["question"], _context(run)),
        form="correction",
        condition=run["question"],
        action=answer,
        corrects=Mistake(answer=clip(wrong, _MOST_CHARS), why=why, context=_context(run)),
        sources=(Source(run_id=run_id),),
    )


def store(knowledge: KnowledgeBase, correction: Experience) -> str:
    """In place of any for the same question. Returns its id."""
    with knowledge.writing([correction]) as transaction:
        stored = Contents(transaction, transaction.latest())
        earlier = _matching(correction.condition, _mistake(correction).context, stored)
        if earlier:
            correction = correction.model_copy(update={"id": earlier[-1].id})
        changes = dict.fromkeys(each.id for each in earlier) | {correction.id: correction}
        transaction.revise(f"Correct an answer: {correction.id}", changes)
    return correction.id


def withdraw(knowledge: KnowledgeBase, run_id: str) -> list[str]:
    """Removes the corrections that were given on this run. Returns their ids."""
    stored = knowledge.snapshot().experiences("correction")
    ids = [each.id for each in stored if Source(run_id=run_id) in each.sources]
    if ids:
        knowledge.commit(f"Withdraw the correction {', '.join(ids)}", remove=ids)
    return ids


def in_force(run: Run, knowledge: Contents) -> Correction | None:
    """Of several, which imports can bring, the one that was written here last."""
    if not (found := _matching(run["question"], _context(run), knowledge)):
        return None
    latest, mistake = found[-1], _mistake(found[-1])
    return Correction(id=latest.id, answer=latest.action, why=mistake.why, wrong=mistake.answer)


def _matching(question: str, context: str, knowledge: Contents) -> list[Experience]:
    return [
        each
        for each in knowledge.experiences("correction")
        if _mistake(each).context == context and is_same_question(each.condition, question)
    ]


def _mistake(correction: Experience) -> Mistake:
    return correction.corrects or Mistake()


def _context(run: Run) -> str:
    parts = run["images"], run["earlier_turns"]
    return digest(*parts) if any(parts) else ""
