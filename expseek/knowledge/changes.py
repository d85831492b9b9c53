"""Changes to a knowledge base, before they are in force."""

from typing import NamedTuple, Self

from pydantic import ValidationError

from expseek.errors import InputError
from expseek.knowledge.records import Calibration, Frozen, Record, digest
from expseek.text import storable


class Change(Frozen):
    """Removes ids, then puts records. Each receipt says that some run has been learned from."""

    message: str
    put: tuple[Record, ...] = ()
    remove: tuple[str, ...] = ()
    receipts: tuple[str, ...] = ()

    def by_id(self) -> dict[str, Record | None]:
        """What each id is to hold."""
        return dict.fromkeys(self.remove) | {record.id: record for record in self.put}

    def checked(self) -> Self:
        update = {"message": storable(self.message), "put": tuple(map(checked, self.put))}
        return self.model_copy(update=update)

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


def checked(record: Record) -> Record:
    """`model_copy` validates nothing, and the journal must hold only what it can read back."""
    try:
        record = record.model_validate(dict(record))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"cannot store {record.id}: {first['loc'][0]}: {first['msg']}") from None
    if not isinstance(record, Calibration) and record.origin == "starter":
        raise InputError(f"{record.id} is a starter entry: give your copy another origin")
    return record
