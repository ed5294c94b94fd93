"""Start-up on awkward inputs, each beside one run of stock `numel`."""

from collections.abc import Iterator

from tools.benchmarks import probes
from tools.benchmarks.corpora import KINDS, synthetic
from tools.benchmarks.startup import Row, against, in_python, stock, used
from tools.benchmarks.timing import fresh_processes, print_table, race_fresh

_TYPES = ("budget", "bucket", "fast_numel")


def _rows(rows: int, rounds: int) -> Iterator[Row]:
    with fresh_processes(*probes.PYTHON_IMPORTS) as measure:
        for name, kind in KINDS.items():
            corpus = synthetic(name, rows)
            contenders = {type_: in_python(corpus, type_) for type_ in _TYPES}
            if kind.labels:
                categories = corpus.beside("utt2category")
                for type_ in ("budget", "bucket"):
                    contenders[type_] = in_python(
                        corpus, type_, utt2category_file=categories
                    )
            usages = race_fresh(measure, contenders, rounds)
            peer, target = measure(stock(corpus)), 10 if kind.same_order else 8
            yield {
                "input": name,
                "stock numel": used(peer),
                "budget takes": used(usages["budget"]),
                **{t: against(usages[t], peer, rows, target) for t in _TYPES},
            }


def main(quick: bool = False) -> None:
    rows, rounds = (30_000, 1) if quick else (1_000_000, 3)
    print_table(f"Start-up on other inputs, {rows:,} utterances", _rows(rows, rounds))
