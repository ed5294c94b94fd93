"""The inputs of the benchmarks: seeded synthetic corpora, and real ones by path.

``python -m tools.benchmarks.corpora ROWS [KIND...]`` writes synthetic corpora and
prints their files.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The stream's name -> its lengths and its other dimension (1: none).
Streams = dict[str, tuple[np.ndarray, int]]
# Raise the number when a draw changes, so that stale files are not read.
CACHE = Path(tempfile.gettempdir(), "espnet_batching_corpora.1")
CHUNK_ROWS = 1_000_000


@dataclass(frozen=True)
class Corpus:
    """Shape files in the task's order, with the budget to try on them."""

    name: str
    files: list[str]
    batch_bins: int
    useful_target: float | None = None

    def beside(self, name: str) -> str:
        """Return the path of another file of this corpus, such as ``utt2group``."""
        return str(Path(self.files[0]).with_name(name))


def _speech(rng: np.random.Generator, n: int) -> Streams:
    seconds = np.clip(rng.gamma(3.0, 2.8, n), 0.4, 35)
    tokens = seconds * rng.lognormal(1.2, 0.25, n) + 1
    return {"speech": (seconds * 16000, 1), "text": (tokens, 5000)}


def _heavy_tail(rng: np.random.Generator, n: int) -> Streams:
    return {"speech": (np.minimum(16000 * (0.3 + 3 * rng.pareto(1.8, n)), 3.9e6), 1)}


def _equal(rng: np.random.Generator, n: int) -> Streams:
    return {"speech": (np.full(n, 48000), 1), "text": (np.full(n, 12), 5000)}


def _translation(rng: np.random.Generator, n: int) -> Streams:
    source = np.clip(rng.lognormal(3.1, 0.6, n), 1, 250)
    target = np.clip(source * rng.lognormal(0, 0.3, n), 1, 250)
    return {"src_text": (source, 8000), "text": (target, 8000)}


def _ties(rng: np.random.Generator, n: int) -> Streams:
    source = rng.poisson(5, n) + 1
    return {"src_text": (source, 1), "text": (rng.binomial(2 * source, 0.5) + 1, 1)}


def _three_streams(rng: np.random.Generator, n: int) -> Streams:
    streams = _speech(rng, n)
    source = streams["text"][0] * rng.lognormal(0, 0.2, n) + 1
    return streams | {"src_text": (source, 4000)}


def _four_streams(rng: np.random.Generator, n: int) -> Streams:
    return _three_streams(rng, n) | {"enroll": (rng.uniform(3, 10, n) * 16000, 1)}


def _narrow(rng: np.random.Generator, n: int) -> Streams:
    return {"speech": (rng.uniform(18, 30, n) * 16000, 1)}


@dataclass(frozen=True)
class Kind:
    """How to make one family of corpora."""

    draw: Callable[[np.random.Generator, int], Streams]
    batch_bins: int
    key_prefix: str = "spk"
    same_order: bool = True
    # A file that labels each key -> how many labels it has.
    labels: tuple[tuple[str, int], ...] = ()


KINDS = {
    "speech": Kind(_speech, 16_000_000),
    "heavy_tail": Kind(_heavy_tail, 4_000_000),
    "equal": Kind(_equal, 8_000_000),
    "equal_weight": Kind(_translation, 24_000_000),
    "ties": Kind(_ties, 800),
    "three_streams": Kind(_three_streams, 20_000_000),
    "four_streams": Kind(_four_streams, 24_000_000),
    "long_keys": Kind(_speech, 16_000_000, key_prefix="corpus/part/session/" * 9),
    "other_order": Kind(_speech, 16_000_000, same_order=False),
    "labelled": Kind(
        _speech, 16_000_000, labels=(("utt2category", 10_000), ("utt2group", 8))
    ),
    "holds_2": Kind(_narrow, 960_000),
    "holds_20000": Kind(_speech, 5_500_000_000),
}


def synthetic(name: str, rows: int) -> Corpus:
    """Return a synthetic corpus, writing its files on first use."""
    kind = KINDS[name]
    folder = CACHE / f"{name}-{rows}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        _write_corpus(kind, rows, draft)
        draft.rename(folder)
    streams = kind.draw(np.random.default_rng(), 1)
    return Corpus(name, [str(folder / f"{s}_shape") for s in streams], kind.batch_bins)


def _write_corpus(kind: Kind, rows: int, folder: Path) -> None:
    rng = np.random.default_rng(rows)
    in_order = np.arange(rows)
    for index, (stream, (lengths, width)) in enumerate(kind.draw(rng, rows).items()):
        order = in_order if kind.same_order or not index else rng.permutation(rows)
        suffix = f",{width}" if width > 1 else ""
        _write(folder / f"{stream}_shape", kind, order, lengths, suffix)
    for file, count in kind.labels:
        # Squaring makes some labels common and others rare.
        _write(folder / file, kind, in_order, count * rng.random(rows) ** 2, "")


def _write(
    path: Path, kind: Kind, order: np.ndarray, values: np.ndarray, suffix: str
) -> None:
    def digits(numbers: np.ndarray, width: int = 0) -> pa.Array:
        return pc.utf8_lpad(pc.cast(numbers.astype(np.int64), pa.string()), width, "0")

    with path.open("wb") as file:
        for start in range(0, len(order), CHUNK_ROWS):
            rows = order[start : start + CHUNK_ROWS]
            key = kind.key_prefix, digits(rows // 200, 6), "-", digits(rows, 9)
            lines = pc.binary_join_element_wise(
                *key, " ", digits(values[rows]), suffix + "\n", ""
            )
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


# A known corpus -> its streams, its budget, and the least *useful* it must reach.
PUBLISHED = {
    "librispeech100": (["speech"], 8_000_000, 0.982),
    "librispeech_test": (["speech", "text"], 2_000_000, 0.910),
    "aishell1": (["speech", "text"], 4_000_000, 0.950),
    "ljspeech": (["text", "speech"], 2_000_000, 0.942),
    "ami": (["speech"], 4_000_000, 0.955),
}
OTHER_BATCH_BINS = 16_000_000


def real(root: Path | None) -> list[Corpus]:
    """Return the corpora in the folders of ``root``, each with its ``*_shape``."""
    corpora = []
    for folder in sorted({f.parent for f in root.glob("*/*_shape")} if root else ()):
        found = sorted(f.name.removesuffix("_shape") for f in folder.glob("*_shape"))
        streams, bins, target = PUBLISHED.get(
            folder.name, (found, OTHER_BATCH_BINS, None)
        )
        files = [str(folder / f"{stream}_shape") for stream in streams]
        corpora.append(Corpus(folder.name, files, bins, target))
    return corpora


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("kinds", nargs="*", default=KINDS, help=", ".join(KINDS))
    args = parser.parse_args()
    for kind_name in args.kinds:
        corpus = synthetic(kind_name, args.rows)
        print(corpus.name, corpus.batch_bins, *corpus.files)
