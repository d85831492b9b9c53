"""expseek kb"""

import click

from expseek.cli.kb.browsing import list_entries, search, show
from expseek.cli.kb.editing import add, edit, pin, remove, unpin
from expseek.cli.kb.exchange import export, import_entries, publish
from expseek.cli.kb.revisions import accept, diff, log, proposals, reject, revert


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
