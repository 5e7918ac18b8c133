"""Text tables for the console."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Rows = list[list[str]]  # the first is the heading


def format_rows(rows: Rows) -> str:
    """A Markdown table. Cells go in as rich's Text, so that a name is never read as markup."""
    table = Table(box=box.MARKDOWN)
    for index, title in enumerate(rows[0]):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return render(table)


def render(table: Table) -> str:
    console = Console(width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines() if line.strip())
