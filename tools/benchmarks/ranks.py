"""Many ranks, simulated in one process: their balance, their fill and their start."""

from pathlib import Path

import numpy as np

from espnet_batching import BudgetBatchSampler
from espnet_batching.planning import plan_batches
from espnet_batching.planning.measures import measure
from tools.benchmarks import probes
from tools.benchmarks.corpora import Corpus, real, synthetic
from tools.benchmarks.startup import in_python, used
from tools.benchmarks.timing import at_most, fresh_processes, print_table, race_fresh

_RANKS, _MANY_RANKS = 8, 256


def _row(corpus: Corpus) -> dict[str, object]:
    cap = corpus.batch_bins
    sampler = BudgetBatchSampler(cap, corpus.files, world_size=_RANKS, per_gpu=True)
    together = sampler.figures()
    alone = []
    order = np.random.default_rng(0).permutation(len(sampler.table))
    for rows in np.array_split(order, _RANKS):
        lengths = sampler.lengths[:, rows]
        epochs = ([plan_batches(lengths, sampler.cost, cap, seed=s)] for s in (1, 2))
        figures = measure(lengths, sampler.cost, cap, *epochs)
        alone.append((figures.useful, figures.repeat))
    useful, repeat = np.mean(alone, axis=0)
    return {
        "corpus": corpus.name,
        "steps": f"{together.steps:,}",
        "costliest rank over the mean": at_most(100 * (together.balance - 1), 3, "%"),
        "useful (repeat)": f"{together.useful:.1%} ({together.repeat:.0%})",
        "one process on an eighth": f"{useful:.1%} ({repeat:.0%})",
        "points lost": at_most(100 * (useful - together.useful), 2, "", 1),
    }


def main(quick: bool = False, corpora: Path | None = None) -> None:
    made = [synthetic(kind, 30_000) for kind in ("speech", "heavy_tail")]
    print_table(
        f"{_RANKS} ranks, each with the whole budget", map(_row, real(corpora) + made)
    )

    rows, rounds = (100_000, 1) if quick else (10_000_000, 3)
    corpus = synthetic("speech", rows)
    work = {
        str(ranks): in_python(corpus, world_size=ranks, rank=ranks - 1, per_gpu=True)
        for ranks in (1, _RANKS, _MANY_RANKS)
    }
    with fresh_processes(*probes.PYTHON_IMPORTS) as measure_fresh:
        usages = race_fresh(measure_fresh, work, rounds)
    print_table(
        f"One rank's start-up, {rows:,} utterances",
        (
            {
                "ranks": ranks,
                "takes": used(usage),
                "against one rank": at_most(usage.seconds / usages["1"].seconds, 1),
            }
            for ranks, usage in usages.items()
        ),
    )
