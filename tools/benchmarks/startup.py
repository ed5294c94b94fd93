"""From shape files to the first batch, for each batch type, beside stock `numel`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tools.benchmarks import probes
from tools.benchmarks.corpora import Corpus, synthetic
from tools.benchmarks.timing import (
    Usage,
    at_least,
    at_most,
    duration,
    fresh_processes,
    print_table,
    race_fresh,
)

Work = Callable[[], object]
Row = dict[str, object]

CLASSES = {
    "budget": "BudgetBatchSampler",
    "bucket": "BucketBatchSampler",
    "fast_numel": "NumElementsBatchSampler",
    "fast_length": "LengthBatchSampler",
}
BATCH_SIZE = 64
SMALL = 100_000


def stock(corpus: Corpus) -> Work:
    return partial(probes.stock_numel, corpus.files, corpus.batch_bins)


def in_python(corpus: Corpus, batch_type: str = "budget", **options: Any) -> Work:
    number = BATCH_SIZE if batch_type == "bucket" else corpus.batch_bins
    return partial(probes.ours, CLASSES[batch_type], number, corpus.files, **options)


def in_yaml(corpus: Corpus, batch_type: str = "budget", **options: Any) -> Work:
    config = {
        "batch_type": batch_type,
        "batch_bins": corpus.batch_bins,
        "batch_size": BATCH_SIZE,
    }
    return partial(probes.from_yaml, corpus.files, config | options)


def used(usage: Usage) -> str:
    return f"{duration(usage.seconds)}, {usage.added_mib:,.0f} MiB"


def against(usage: Usage, peer: Usage, rows: int, target: int = 10) -> str:
    """The ratio beside its target; small inputs are only allowed one second more."""
    if rows <= SMALL:
        return at_most(usage.seconds - peer.seconds, 1, " s more")
    return at_least(peer.seconds / usage.seconds, target)


def _rows(route: str, sizes: list[int], rounds: int) -> Iterator[Row]:
    imports, start = {
        "Python": (probes.PYTHON_IMPORTS, in_python),
        "YAML": (probes.YAML_IMPORTS, in_yaml),
    }[route]
    with fresh_processes(*imports) as measure:
        for rows in sizes:
            corpus = synthetic("speech", rows)
            peer = stock(corpus) if route == "Python" else in_yaml(corpus, "numel")
            contenders = {name: start(corpus, name) for name in CLASSES}
            usages = race_fresh(measure, {"numel": peer, **contenders}, rounds)
            for name in CLASSES:
                yield {
                    "utterances": f"{rows:,}",
                    "type": name,
                    "stock numel": used(usages["numel"]),
                    "ours": used(usages[name]),
                    "target": against(usages[name], usages["numel"], rows),
                }


def main(quick: bool = False) -> None:
    sizes = [10_000] if quick else [10_000, 100_000, 1_000_000]
    for route in ("Python", "YAML"):
        rows = _rows(route, sizes, 1 if quick else 3)
        print_table(f"Shape files to first batch, through {route}", rows)
