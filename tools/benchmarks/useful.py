"""How much of the device's room holds data, beside the peers and the limit."""

from collections.abc import Iterable
from itertools import pairwise, permutations, product
from pathlib import Path

from espnet2.samplers.num_elements_batch_sampler import NumElementsBatchSampler

from espnet_batching import BudgetBatchSampler
from espnet_batching.planning.measures import measure, useful_limit
from espnet_batching.report.stock import pack
from tools.benchmarks.corpora import Corpus, real, synthetic
from tools.benchmarks.peers import Grid, Lhotse
from tools.benchmarks.timing import at_least, at_most, print_table

_MOST_REPEAT = 0.1
# A peer has no setting for the repeat share, so it may miss ours by half.
_PEER_REPEAT = 0.15
_LHOTSE_BUCKETS = (30, 50, 100)
_GRIDS = [(n, m) for n in (5, 10, 20, 30, 50, 100) for m in (1, 2, 5)]
_SYNTHETIC = (
    "speech",
    "heavy_tail",
    "equal",
    "equal_weight",
    "ties",
    "three_streams",
    "four_streams",
    "holds_2",
)


def _best(
    sampler: BudgetBatchSampler, peers: Iterable[tuple[str, Grid | Lhotse]], epochs: int
) -> tuple[float, str]:
    """The highest *useful* of a fresh peer in any epoch, and that peer's setting."""
    found = []
    for setting, peer in peers:
        for pair in pairwise([peer.epoch(seed)] for seed in range(epochs + 1)):
            figures = measure(sampler.lengths, sampler.cost, sampler.cap, *pair)
            found.append((figures.repeat <= _PEER_REPEAT, figures.useful, setting))
    fresh, useful, setting = max(found)
    return useful, setting if fresh else f"{setting}, not fresh"


def _row(corpus: Corpus) -> dict[str, object]:
    sampler = BudgetBatchSampler(corpus.batch_bins, corpus.files)
    problem = sampler.lengths, sampler.cost, corpus.batch_bins
    ours, limit = sampler.figures(), useful_limit(*problem)

    row_of = {key: row for row, key in enumerate(sampler.table.keys.to_pylist())}
    batches = NumElementsBatchSampler(corpus.batch_bins, corpus.files)
    stock = measure(*problem, [pack([[row_of[k] for k in b] for b in batches])])
    # Lhotse's batches can overrun, so its worst one differs much between epochs.
    lhotse = _best(sampler, ((str(n), Lhotse(*problem, n)) for n in _LHOTSE_BUCKETS), 4)
    grids = product(_GRIDS, [*permutations(range(len(sampler.lengths)), 2)] or [(0, 0)])
    grid = _best(
        sampler, ((f"{n}x{m}", Grid(*problem, (n, m), on)) for (n, m), on in grids), 1
    )

    distance = limit - max(lhotse[0], grid[0])
    useful = f"{ours.useful:.2%}"
    if corpus.useful_target:
        useful = at_least(100 * ours.useful, 100 * corpus.useful_target, "%", 2)
    return {
        "corpus": corpus.name,
        "numel (peak)": f"{stock.useful:.1%} ({stock.peak:.2f})",
        "Lhotse (buckets)": "{:.1%} ({})".format(*lhotse),
        "grid (shape)": "{:.1%} ({})".format(*grid),
        "budget": useful,
        "limit": f"{limit:.1%}",
        "share of the peer's distance": (
            at_most((limit - ours.useful) / distance, 0.5, "")
            if distance > 0.001
            else "the peer is at the limit"
        ),
        "steps": f"{ours.steps:,}",
        "peak": at_most(ours.peak, 1, ""),
        "repeat": at_most(100 * ours.repeat, 100 * _MOST_REPEAT, "%", 1),
    }


def main(quick: bool = False, corpora: Path | None = None) -> None:
    if corpora is not None:
        print_table("Useful share, real corpora", map(_row, real(corpora)))
    rows = 5_000 if quick else 30_000
    print_table(
        f"Useful share, synthetic corpora of {rows:,} utterances",
        (_row(synthetic(kind, rows)) for kind in _SYNTHETIC),
    )
