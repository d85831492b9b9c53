"""expseek kb import and export"""

from pathlib import Path

import click

from expseek.cli.kb.common import open_knowledge, report, store_settings
from expseek.settings import Settings


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@store_settings
def import_entries(path: Path, settings: Settings, as_json: bool) -> None:
    """Add what is new in PATH.

    PATH is a pack from kb export, a SKILL.md, a skill's folder or a folder of those, XSkill's
    experiences.json or its folder, or banks in the ExpSeek authors' format.
    """
    from expseek.knowledge import import_file

    done = import_file(open_knowledge(settings), path)
    text = f"{done.added} added, {done.unchanged} already there; revision {done.revision}"
    report(done._asdict(), text, as_json)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@store_settings
def export(folder: Path, settings: Settings, as_json: bool) -> None:
    """Write the banks, experiences, skills and bands to DIR, as JSON and Markdown.

    DIR/skills holds Agent Skills folders. An earlier export in DIR is replaced.
    """
    from expseek.knowledge import export_pack

    snapshot = open_knowledge(settings).snapshot()
    counts = export_pack(snapshot, folder)
    held = ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "empty"
    document = {"path": str(folder.resolve()), "revision": snapshot.revision, "counts": counts}
    report(document, f"Exported revision {snapshot.revision} ({held}) to {folder}", as_json)
