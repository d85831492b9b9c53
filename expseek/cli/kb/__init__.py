"""expseek kb"""

import click

from expseek.cli.kb.editing import add, edit, pin, remove, unpin
from expseek.cli.kb.exchange import export, import_entries, publish
from expseek.cli.kb.finding import list_entries, search
from expseek.cli.kb.history import diff, log, revert
from expseek.cli.kb.review import accept, proposals, reject
from expseek.cli.kb.showing import show


@click.group(
    commands=[
        *(list_entries, search, show),
        *(add, edit, pin, unpin, remove),
        *(log, diff, revert),
        *(proposals, accept, reject),
        *(import_entries, export, publish),
    ]
)
def kb() -> None:
    """Look into the knowledge base, change it, and undo changes.

    The start of an ID is enough, if no other id starts so.
    """
