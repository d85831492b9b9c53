"""What all the users of one store in a process share."""

import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from expseek.knowledge.database import Database
from expseek.knowledge.embedder import Embedder
from expseek.knowledge.journal import Journal
from expseek.knowledge.replica import Replica
from expseek.knowledge.vectors import Vectors
from expseek.private import close_if_open, close_to_others
from expseek.settings import Settings

if TYPE_CHECKING:
    from expseek.knowledge.publication import Publication
    from expseek.knowledge.subscription import Subscription

_sharing = threading.Lock()


class Parts(NamedTuple):
    journal: Journal
    vectors: Vectors
    replica: Replica


class ServerParts(NamedTuple):
    publication: "Publication"
    subscription: "Subscription"


def parts(folder: Path, embedder: Embedder) -> Parts:
    with _sharing:
        return _parts(folder, embedder, os.getpid())


def server_parts(folder: Path, embedder: Embedder, url: str, timeout: float) -> ServerParts:
    with _sharing:
        return _server_parts(folder, embedder, url, timeout, os.getpid())


@lru_cache(maxsize=8)
def _parts(folder: Path, embedder: Embedder, process: int) -> Parts:
    """Keyed by process as well, so that a forked child does not use its parent's replica."""
    close_if_open(folder)
    if folder.parent == Settings.model_fields["home"].get_default(call_default_factory=True):
        close_to_others(folder.parent)  # Any other home may be a folder that its user shares.
    journal = Journal(Database(folder / "journal.sqlite3"))
    vectors = Vectors(journal, embedder)
    return Parts(journal, vectors, Replica(folder, journal, vectors))


@lru_cache(maxsize=8)
def _server_parts(
    folder: Path, embedder: Embedder, url: str, timeout: float, process: int
) -> ServerParts:
    from expseek.knowledge.publication import Publication  # Chroma takes a second to import.
    from expseek.knowledge.subscription import Subscription

    publication = Publication(url, timeout, embedder)
    return ServerParts(publication, Subscription(folder, publication, embedder))
