"""expseek kb import, export and publish"""

from pathlib import Path

import click

from expseek.cli.kb.records import open_knowledge, store_settings
from expseek.cli.output import print_result
from expseek.settings import Settings
from expseek.text import counted

_NOUNS = {"process": "process triplet", "answer": "answer triplet", "calibration": "band"}


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@store_settings
def import_entries(path: Path, settings: Settings, as_json: bool) -> None:
    """Add what is new in PATH, and take in its corrections.

    PATH is a pack from kb export, a SKILL.md, a skill's folder or a folder of those, XSkill's
    experiences.json or its folder, or banks in the ExpSeek authors' format.
    """
    from expseek.knowledge import import_file

    done = import_file(open_knowledge(settings), path)
    counts = [f"{done.added:,} added", f"{done.unchanged:,} already there"]
    for count, fate in (
        (done.updated, "updated"),
        (done.kept, "skipped (kept your later wording)"),
        (done.beside, "added beside your entry with the same id (kept both)"),
    ):
        if count:
            counts.append(f"{count:,} {fate}")
    print_result(done._asdict(), f"{', '.join(counts)}; revision {done.revision}", as_json)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace a pack even if entries in it would be lost.")
@store_settings
def export(folder: Path, force: bool, settings: Settings, as_json: bool) -> None:
    """Write the banks, experiences, skills and bands to DIR, as JSON and Markdown.

    DIR/skills holds Agent Skills folders. An earlier export in DIR is replaced.
    """
    from expseek.knowledge import export_pack

    snapshot = open_knowledge(settings).snapshot()
    counts = export_pack(snapshot, folder, force=force)
    held = ", ".join(counted(n, _NOUNS.get(kind, kind)) for kind, n in counts.items()) or "empty"
    document = {"path": str(folder.resolve()), "revision": snapshot.revision, "counts": counts}
    print_result(document, f"Exported revision {snapshot.revision} ({held}) to {folder}", as_json)


@click.command()
@store_settings
def publish(settings: Settings, as_json: bool) -> None:
    """Give the server at --chroma-url the revisions that it lacks.

    Every change made with --chroma-url is published at once. This is for those made without.
    """
    revision = open_knowledge(settings).publish()
    print_result({"revision": revision}, f"The Chroma server is at revision {revision}.", as_json)
