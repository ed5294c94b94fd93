"""The time from one epoch to the next, beside Lhotse's sampler."""

from itertools import count

from espnet_batching import BucketBatchSampler, BudgetBatchSampler
from tools.benchmarks.corpora import synthetic
from tools.benchmarks.peers import Lhotse
from tools.benchmarks.startup import BATCH_SIZE
from tools.benchmarks.timing import at_least, duration, print_table, race


def main(quick: bool = False) -> None:
    rows = 10_000 if quick else 150_000
    corpus = synthetic("speech", rows)
    budget = BudgetBatchSampler(corpus.batch_bins, corpus.files)
    bucket = BucketBatchSampler(BATCH_SIZE, budget.table)
    lhotse = Lhotse(budget.lengths, budget.cost, corpus.batch_bins, 30)
    seeds = count()
    times = race(
        {
            "Lhotse": lambda: lhotse.keys(next(seeds)),
            "budget": lambda: budget.generate(next(seeds)),
            "bucket": lambda: bucket.generate(next(seeds)),
            "budget, read": lambda: list(budget.generate(next(seeds))),
            "bucket, read": lambda: list(bucket.generate(next(seeds))),
        },
        rounds=1 if quick else 5,
    )
    peer = times["Lhotse"]
    print_table(
        f"The next epoch, {rows:,} utterances (Lhotse: {duration(peer)})",
        (
            {
                "type": name,
                "plan": duration(times[name]),
                "faster": at_least(peer / times[name], 50, digits=0),
                "with every key read": duration(times[f"{name}, read"]),
                "faster then": f"{peer / times[f'{name}, read']:.0f}x",
            }
            for name in ("budget", "bucket")
        ),
    )
