"""Tell a person at a terminal what is taking the time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

Announce = Callable[[str], None]


@contextmanager
def progress() -> Iterator[Announce]:
    """Yield a function that names the current step; a pipe gets nothing."""
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as display:
        task = display.add_task("Starting", total=None)
        yield lambda step: display.update(task, description=step, refresh=True)
