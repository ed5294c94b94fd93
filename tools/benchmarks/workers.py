"""Whether DataLoader workers copy the sampler's memory."""

import multiprocessing
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from tools.benchmarks import probes
from tools.benchmarks.timing import at_most, fresh_processes, print_table, proc_mib

_BATCHES = 100
_SMALL = 10_000


class SelfReporting:
    """A dataset whose items say how much memory their process holds for itself."""

    def __init__(self) -> None:
        self.calls = 0
        self.mib = 0.0

    def __getitem__(self, key: str) -> tuple[str, dict[str, np.ndarray]]:
        if self.calls % 200 == 0:
            self.mib = proc_mib("Private_Dirty", "smaps_rollup")
        self.calls += 1
        return key, {"mib": np.array([self.mib])}


def _worker_mib(method: str, files: list[str], config: dict[str, object]) -> float:
    multiprocessing.set_start_method(method, force=True)
    loader = probes.training_loader(files, config, SelfReporting())
    return max(float(batch["mib"].max()) for _, batch in islice(loader, _BATCHES))


def _rows(rows: int) -> Iterator[dict[str, object]]:
    # Spawned workers import this module, and must not pay for pyarrow on its account.
    from tools.benchmarks.corpora import synthetic

    with fresh_processes(*probes.YAML_IMPORTS) as measure:
        for method in ("fork", "spawn"):
            for batch_type in ("numel", "budget", "fast_numel"):
                small, large = (
                    measure(
                        partial(
                            _worker_mib,
                            method,
                            corpus.files,
                            {"batch_type": batch_type, "batch_bins": corpus.batch_bins},
                        )
                    )
                    for corpus in (synthetic("speech", n) for n in (_SMALL, rows))
                )
                trainer = large.added_mib - small.added_mib
                worker = large.result - small.result
                yield {
                    "workers": method,
                    "type": batch_type,
                    "the trainer grows by": f"{trainer:,.0f} MiB",
                    "a worker grows by": f"{worker:,.1f} MiB",
                    "share": at_most(100 * worker / trainer, 25, "%", 0),
                }


def main(quick: bool = False) -> None:
    rows = 100_000 if quick else 1_000_000
    print_table(f"Private memory, from {_SMALL:,} to {rows:,} utterances", _rows(rows))
