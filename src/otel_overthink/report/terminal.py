"""Output for people: tables within 80 columns, in which a name from a log is never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

WIDTH = 80
LEVEL_STYLES = {"ok": "green", "warn": "yellow", "alert": "red", "critical": "bold red"}
Cell = str | Text


def console(*, margin: int = 0) -> Console:
    return Console(width=min(Console().width, WIDTH) - margin, markup=False, highlight=False, emoji=False)


def heading(out: Console, title: str, *, first: bool = False) -> None:
    out.print(Text(title if first else f"\n{title}", "bold"))


def note(out: Console, words: str) -> None:
    out.print(Text(words, "dim"))


def print_table(out: Console, headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, names: int = 1) -> None:
    """The first `names` columns are text, which folds. The rest are figures, which never do."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for index, header in enumerate(headers):
        is_name = index < names
        table.add_column(header, justify="left" if is_name else "right", overflow="fold", no_wrap=not is_name)
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    out.print(table)


def print_facts(out: Console, facts: Iterable[tuple[str, Cell]]) -> None:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts:
        grid.add_row(name, Text(value) if isinstance(value, str) else value)
    out.print(grid)


def level_cell(level: str) -> Text:
    return Text(level, LEVEL_STYLES[level])


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value < 1e6 else f"{value / 1e6:,.1f}M"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.0%}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60:,}h{minutes % 60:02}m"
