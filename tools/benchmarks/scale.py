"""Start-up on the largest corpora. Stock `numel` is too slow to run more than once."""

from tools.benchmarks import probes
from tools.benchmarks.corpora import synthetic
from tools.benchmarks.startup import CLASSES, in_python, stock, used
from tools.benchmarks.timing import (
    Measure,
    Usage,
    at_least,
    at_most,
    fresh_processes,
    print_table,
    race_fresh,
)


def _all_types(measure: Measure, kind: str, rows: int, rounds: int) -> dict[str, Usage]:
    corpus = synthetic(kind, rows)
    return race_fresh(measure, {t: in_python(corpus, t) for t in CLASSES}, rounds)


def main(quick: bool = False) -> None:
    base, rounds = (10_000, 1) if quick else (1_000_000, 3)
    with fresh_processes(*probes.PYTHON_IMPORTS) as measure:
        for kind, target in (("speech", 25), ("other_order", 8)):
            small = _all_types(measure, kind, base, rounds)
            large = _all_types(measure, kind, 10 * base, rounds)
            peer = measure(stock(synthetic(kind, 10 * base)))
            print_table(
                f"{10 * base:,} utterances, {kind} (stock numel: {used(peer)})",
                (
                    {
                        "type": name,
                        "ours": used(ours),
                        "faster": at_least(peer.seconds / ours.seconds, target),
                        "less memory": at_least(peer.added_mib / ours.added_mib, 8),
                        f"time / at {base:,}": at_most(
                            ours.seconds / small[name].seconds, 12, digits=1
                        ),
                        f"memory / at {base:,}": at_most(
                            ours.added_mib / small[name].added_mib, 12, digits=1
                        ),
                    }
                    for name, ours in large.items()
                ),
            )
        corpus = synthetic("speech", 40 * base)
        work = {name: in_python(corpus, name) for name in CLASSES}
        work["budget, 8 ranks"] = in_python(corpus, world_size=8, per_gpu=True)
        print_table(
            f"{40 * base:,} utterances",
            (
                {
                    "type": name,
                    "ours": used(ours),
                    "whole process": at_most(ours.peak_mib / 1024, 4, " GiB"),
                }
                for name, ours in race_fresh(measure, work, 1).items()
            ),
        )
