"""Changes to a knowledge base, before they are in force."""

from typing import NamedTuple

from expseek.knowledge.records import Frozen, Record, digest


class Change(Frozen):
    """Removes ids, then puts records. Each receipt says that some run has been learned from."""

    message: str
    put: tuple[Record, ...] = ()
    remove: tuple[str, ...] = ()
    receipts: tuple[str, ...] = ()

    def by_id(self) -> dict[str, Record | None]:
        """What each id is to hold."""
        return dict.fromkeys(self.remove) | {record.id: record for record in self.put}

    def fingerprint(self) -> str:
        after = {id: record and record.model_dump() for id, record in self.by_id().items()}
        return digest(after, sorted(set(self.receipts)))


class Proposal(Frozen):
    """A change that waits for the user. `revision` was the latest when it was made."""

    id: str
    created: str
    reason: str
    revision: int
    change: Change


class Accepted(NamedTuple):
    revision: int
    left_out: list[str]
    """Ids that are protected, or have changed since the proposal."""
