"""Entries, a hosted embedder and child processes for the knowledge tests."""

import subprocess
import sys
import textwrap
import zlib
from contextlib import contextmanager

import numpy as np

from expseek.knowledge import Calibration, Experience, Skill, Triplet

PRELUDE = """
import os, signal, sys
from expseek.knowledge import *
from expseek.settings import Settings
knowledge = KnowledgeBase(Settings())
"""
BAND = Calibration(
    model="m", top_logprobs=20, kind="answer", signal="mean", usable=True, lower=0.1, upper=0.4
)


def learned(action, **fields):
    return Experience(action=action, origin="learned", **fields)


def skill(name, description="Use for dates.", body="# Steps", **fields):
    return Skill(name=name, description=description, body=body, **fields)


def triplet(topic="Dates", kind="process", guidance="Check the year."):
    return Triplet(kind=kind, topic=topic, behaviour="Read.", mistake="Misread.", guidance=guidance)


def own(snapshot, kind=None):
    return [entry for entry in snapshot.entries(kind) if entry.origin != "starter"]


def lessons(count, name="lesson"):
    return [Experience(action=f"{name} {number}") for number in range(count)]


def vector(model, text, size=8):
    return np.random.default_rng(zlib.crc32(f"{model} {text}".encode())).normal(size=size)


def embeddings(request, size=8):
    """Vectors that are not of unit length, in reverse order."""
    body = request.json
    data = [
        {"index": index, "embedding": vector(body["model"], text, size).tolist()}
        for index, text in enumerate(body["input"])
    ]
    return {"data": data[::-1]}


def embedded(server):
    return [text for request in server.requests for text in request.json["input"]]


@contextmanager
def child(code, *arguments):
    """Another process on the same home, with `knowledge` defined."""
    command = [sys.executable, "-uc", PRELUDE + textwrap.dedent(code), *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (status, "")
    return output.strip()


def run(code, status=0):
    with child(code) as process:
        return finish(process, status)
