"""What all benchmarks share: fair timing, fresh processes, and tables of targets."""

import gc
import importlib
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from tabulate import tabulate


def race(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    min_seconds: float = 0.02,
) -> dict[str, float]:
    """Return each contender's median seconds per call.

    The contenders take turns, so that a busy moment hurts them all alike. A first,
    uncounted call warms each up and settles how many calls fill ``min_seconds``.
    """
    calls = {
        name: max(1, int(min_seconds / _seconds(work, 1)))
        for name, work in contenders.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            samples[name].append(_seconds(work, calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def _seconds(work: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


@dataclass(frozen=True)
class Usage:
    """What one piece of work took in a process of its own."""

    seconds: float
    added_mib: float  # peak resident memory, less what the process held before
    peak_mib: float
    result: Any = None


Measure = Callable[[Callable[[], object]], Usage]


@contextmanager
def fresh_processes(*preload: str) -> Iterator[Measure]:
    """Yield ``measure(work)``, which runs ``work()`` in a new process each time.

    The modules in ``preload`` are imported once, off the clock; whatever else the
    work imports counts. ``work`` and its result must pickle: use a module-level
    function, with ``functools.partial`` for its arguments. Needs Linux.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as parent:
        parent.submit(_import_all, preload).result()
        yield lambda work: parent.submit(_measure_in_fork, work).result()


def race_fresh(
    measure: Measure, contenders: Mapping[str, Callable[[], object]], rounds: int = 3
) -> dict[str, Usage]:
    """Like `race`, with a new process for every run and with memory measured."""
    runs: dict[str, list[Usage]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            runs[name].append(measure(work))
    return {
        name: Usage(
            statistics.median(run.seconds for run in usages),
            statistics.median(run.added_mib for run in usages),
            statistics.median(run.peak_mib for run in usages),
            usages[-1].result,
        )
        for name, usages in runs.items()
    }


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    # Else each fork's first collection would copy the pages of all these objects.
    gc.freeze()


def _measure_in_fork(work: Callable[[], object]) -> Usage:
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(_measure, work).result()


def _measure(work: Callable[[], object]) -> Usage:
    before = proc_mib("VmRSS")
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    peak = proc_mib("VmHWM")
    return Usage(seconds, peak - before, peak, result)


def proc_mib(field: str, file: str = "status") -> float:
    """Read one of the kernel's memory figures for this process."""
    text = Path("/proc/self", file).read_text()
    return int(re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[0]) / 1024


def at_least(figure: float, target: float, unit: str = "x", digits: int = 1) -> str:
    """Write a figure beside its target, as in ``12.3x (>= 10x: ok)``."""
    return _verdict(figure, ">=", target, figure >= target, unit, digits)


def at_most(figure: float, target: float, unit: str = "x", digits: int = 2) -> str:
    """The same for a figure that should be small."""
    return _verdict(figure, "<=", target, figure <= target, unit, digits)


def _verdict(
    figure: float, sign: str, target: float, met: bool, unit: str, digits: int
) -> str:
    verdict = "ok" if met else "MISSED"
    return f"{figure:,.{digits}f}{unit} ({sign} {target:g}{unit}: {verdict})"


def duration(seconds: float) -> str:
    """Write a time with three digits, in seconds or milliseconds."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def print_table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table; their keys are the column heads."""
    table = tabulate(list(rows), "keys", "github", disable_numparse=True)
    print(f"\n## {title}\n\n{table}", flush=True)
