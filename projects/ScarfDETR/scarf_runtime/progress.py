"""The one progress bar. Work within other work gets none of its own."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Update = Callable[[int, str], None]  # takes how many are done, and a remark

_showing: list[str] = []


def has_bar() -> bool:
    return bool(_showing) and sys.stderr.isatty()


@contextmanager
def progress_bar(what: str, count: int | None, done: int = 0) -> Iterator[Update]:
    """On a terminal, a bar with an ETA. Elsewhere it shows nothing."""
    _showing.append(what)
    try:
        if len(_showing) > 1 or not sys.stderr.isatty():
            yield lambda *_: None
            return
        from rich.console import Console  # slow to import
        from rich.progress import Progress

        # Lines go above the bar, unless they are meant for a pipe.
        console, redirect = Console(stderr=True, soft_wrap=True), sys.stdout.isatty()
        with Progress(console=console, transient=True, redirect_stdout=redirect) as bar:
            task = bar.add_task(what, total=count, completed=done)
            yield lambda done, remark: bar.update(task, completed=done, description=what + remark)
    finally:
        _showing.pop()


def show_progress(items: Iterable[T], count: int | None, what: str) -> Iterator[T]:
    """A bar on a terminal, and elsewhere a line every ten seconds."""
    lines, start = 0, time.monotonic()
    with progress_bar(what, count) as update:
        for done, item in enumerate(items, start=1):
            yield item
            update(done, "")
            if (seconds := time.monotonic() - start) // 10 > lines and not has_bar():
                lines, pace = int(seconds // 10), f"{done / seconds:.1f} a second"
                print(f"{what}: {done} of {count or '?'}, {pace}", file=sys.stderr)
