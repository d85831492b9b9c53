"""A journal's rows on a Chroma server, where rows are added and marked but never deleted.

Each version of a record says which revisions it belongs to, so any revision can be searched while
a later one is being written. A revision counts once it is marked as whole.
"""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import httpx2
import numpy as np
import orjson

from expseek.distributed.addresses import login_headers, without_login
from expseek.errors import ServiceError
from expseek.knowledge.chroma import COSINE, NAMES
from expseek.knowledge.embedder import Matrix
from expseek.text import clip, one_line

_KINDS = {**NAMES, "calibration": "calibrations"}
_COLLECTIONS = "api/v2/tenants/default_tenant/databases/default_database/collections"
_REVISIONS = "revisions"
_FILES = "files"
_PIECE_BYTES = 1_000_000
_NEVER = 2**31 - 1  # Chroma's metadata has no null.
_NO_VECTOR = [1.0]
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, ServiceError, ValueError, LookupError, TypeError)
_PAGE = 200
_PAGE_CHARS = 2_000_000  # A server refuses a request of over 40 MB.


class RevisionRow(NamedTuple):
    number: int
    token: str
    created: str
    message: str
    counts: str


class VersionRow(NamedTuple):
    position: int
    id: str
    kind: str
    topic: str | None
    added: int
    removed: int | None
    record: str


class Claim(NamedTuple):
    """A revision number that a journal has taken, and the embedder of its vectors."""

    row: RevisionRow
    embedder: str
    recipe: int
    whole: bool = False


class ChromaServer:
    """Speaks the server's HTTP API, as Chroma's client has no timeout and would wait for ever."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = without_login(url)
        self._client = httpx2.Client(
            headers={"Content-Type": "application/json", **login_headers(url)}, timeout=timeout
        )
        self._collection_ids: dict[str, str] = {}

    def claims(self, first: int) -> list[Claim]:
        """From that number on, in order."""
        found = self._pages(_REVISIONS, {"number": {"$gte": first}})
        return sorted(_claim(metadata) for _, metadata, _ in found)

    def claim(self, claim: Claim) -> Claim:
        """Returns the claim that stands: Chroma ignores an id that it has, so the first one."""
        facts = claim._asdict() | claim.row._asdict()
        id = str(facts.pop("row").number)
        self._call(_REVISIONS, "add", ids=[id], embeddings=[_NO_VECTOR], metadatas=[facts])
        if not (found := self._call(_REVISIONS, "get", ids=[id])["metadatas"]):
            raise ServiceError(f"the Chroma server at {self.url} lost a write")
        return _claim(found[0])

    def mark_whole(self, number: int) -> None:
        self._call(_REVISIONS, "update", ids=[str(number)], metadatas=[{"whole": True}])

    def add(self, rows: Sequence[VersionRow], embed: Callable[[list[VersionRow]], Matrix]) -> None:
        for kind, page in _by_kind(rows):
            self._call(
                kind,
                "add",
                ids=[str(row.position) for row in page],
                embeddings=embed(page) if kind in NAMES else [_NO_VECTOR] * len(page),
                metadatas=[
                    {"id": row.id, "topic": row.topic or "", "added": row.added, "removed": _NEVER}
                    for row in page
                ],
                documents=[row.record for row in page],
            )

    def mark_removed(self, rows: Sequence[VersionRow]) -> None:
        for kind, page in _by_kind(rows):
            ids = [str(row.position) for row in page]
            self._call(
                kind, "update", ids=ids, metadatas=[{"removed": row.removed} for row in page]
            )

    def add_file(self, sha256: str, data: bytes) -> None:
        """In pieces, as metadata: Chroma would build a text index of a document."""
        for start in range(0, len(data), _PIECE_BYTES):
            id, piece = f"{sha256}-{start}", data[start : start + _PIECE_BYTES]
            if not self._call(_FILES, "get", ids=[id], include=[])["ids"]:
                facts = {"sha256": sha256, "start": start, "data": base64.b64encode(piece).decode()}
                self._call(_FILES, "add", ids=[id], embeddings=[_NO_VECTOR], metadatas=[facts])

    def file(self, sha256: str) -> bytes:
        pieces = {m["start"]: m["data"] for _, m, _ in self._pages(_FILES, {"sha256": sha256})}
        data = b"".join(base64.b64decode(pieces[start]) for start in sorted(pieces))
        if hashlib.sha256(data).hexdigest() != sha256:
            raise ServiceError(
                f"the Chroma server at {self.url} has lost a skill's file: publish to an empty one"
            )
        return data

    def changed(self, after: int, until: int) -> Iterator[VersionRow]:
        """The versions that these revisions added or removed, as they stood at `until`."""
        spans = [
            {"$and": [{field: {"$gt": after}}, {field: {"$lte": until}}]}
            for field in ("added", "removed")
        ]
        for kind in _KINDS:
            for position, m, record in self._pages(kind, {"$or": spans}):
                removed = m["removed"] if m["removed"] <= until else None
                topic = m["topic"] or None
                yield VersionRow(int(position), m["id"], kind, topic, m["added"], removed, record)

    def nearest(self, kind: str, revision: int, vector: Matrix, limit: int) -> dict[str, float]:
        """Cosines by id."""
        current = {"$and": [{"added": {"$lte": revision}}, {"removed": {"$gt": revision}}]}
        found = self._call(
            kind,
            "query",
            query_embeddings=[vector],
            n_results=limit,
            where=current,
            include=["metadatas", "distances"],
        )
        pairs = zip(found["metadatas"][0], found["distances"][0], strict=True)
        return {metadata["id"]: 1 - far for metadata, far in pairs}

    def sample(self, kind: str) -> tuple[str, Matrix]:
        """A record of a collection that is not empty, and its vector."""
        found = self._call(kind, "get", limit=1, include=["documents", "embeddings"])
        return found["documents"][0], np.array(found["embeddings"][0], np.float32)

    def _pages(self, kind: str, where: dict[str, Any]) -> Iterator[tuple[str, Any, str]]:
        for offset in count(0, _PAGE):
            page = self._call(kind, "get", where=where, limit=_PAGE, offset=offset)
            yield from zip(page["ids"], page["metadatas"], page["documents"], strict=True)
            if len(page["ids"]) < _PAGE:
                return

    def _call(self, kind: str, method: str, **body: Any) -> Any:
        """Every call may be repeated, and a server that was begun again has other collections."""
        for retry in (kind in self._collection_ids, False):
            try:
                return self._post(f"{_COLLECTIONS}/{self._collection_id(kind)}/{method}", body)
            except _FAILURES as error:
                self._collection_ids = {}
                if not retry or isinstance(error, httpx2.TimeoutException):
                    cause = clip(one_line(str(error)), 160) or type(error).__name__
                    raise ServiceError(
                        f"cannot use the Chroma server at {self.url} ({cause}): check that "
                        "`chroma run` serves there, or correct --chroma-url"
                    ) from error
        return None

    def _collection_id(self, kind: str) -> str:
        known = self._collection_ids
        if kind not in known:
            name = f"expseek_{_KINDS.get(kind, kind)}"
            wanted = {"name": name, "configuration": COSINE, "get_or_create": True}
            known[kind] = self._post(_COLLECTIONS, wanted)["id"]
        return known[kind]

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        response = self._client.post(f"{self.url}/{path}", content=content)
        if not response.is_success:
            raise ServiceError(f"HTTP {response.status_code} {response.text}")
        return orjson.loads(response.content)


def _claim(facts: Any) -> Claim:
    row = RevisionRow(*map(facts.get, RevisionRow._fields))
    return Claim(row, facts["embedder"], facts["recipe"], facts["whole"])


def _by_kind(rows: Sequence[VersionRow]) -> Iterator[tuple[str, list[VersionRow]]]:
    """In pages that one request can hold."""
    for kind in _KINDS:
        page: list[VersionRow] = []
        chars = 0
        for row in (row for row in rows if row.kind == kind):
            if len(page) == _PAGE or chars > _PAGE_CHARS:
                yield kind, page
                page, chars = [], 0
            page.append(row)
            chars += len(row.record)
        if page:
            yield kind, page
