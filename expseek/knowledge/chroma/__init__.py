"""Chroma, in a folder or on a server. No other package imports chromadb."""

from collections.abc import Mapping

import chromadb
from chromadb.api import ClientAPI

NAMES = {
    "process": "process_bank",
    "answer": "answer_bank",
    "experience": "experiences",
    "skill": "skills",
}


def open_collections(
    client: ClientAPI, names: Mapping[str, str], prefix: str = ""
) -> dict[str, chromadb.Collection]:
    return {
        kind: client.get_or_create_collection(
            prefix + name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )
        for kind, name in names.items()
    }
