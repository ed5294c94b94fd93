"""Shape files for the samplers' tests, and an oracle that shares no code with them."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

_ROOT = tempfile.TemporaryDirectory(prefix="shape_files")
STREAMS = ("speech", "text", "third", "fourth")


class Corpus:
    """Writes `lengths[stream][utterance]` to shape files in a new folder."""

    def __init__(self, *lengths, dims=(), order=None):
        self.lengths = np.array(lengths, dtype=np.int64)
        self.widths = np.array([*dims, *[1] * len(lengths)][: len(lengths)])
        self.keys = [f"u{i}" for i in range(self.lengths.shape[1])]
        self.folder = Path(tempfile.mkdtemp(dir=_ROOT.name))
        self.files = []
        for i, (stream, width) in enumerate(zip(lengths, self.widths, strict=True)):
            shapes = [f"{n},{width}" if width > 1 else n for n in stream]
            rows = None if order is None else order[i]
            self.files.append(self.write(f"{STREAMS[i]}_shape", shapes, rows))

    def __repr__(self):
        return f"Corpus(*{self.lengths.tolist()}, dims={self.widths.tolist()})"

    def write(self, name, values, rows=None):
        rows = range(len(values)) if rows is None else rows
        (self.folder / name).write_text("".join(f"u{i} {values[i]}\n" for i in rows))
        return str(self.folder / name)

    def of(self, batch):
        return self.lengths[:, [int(key[1:]) for key in batch]]

    def cost(self, batch):
        return len(batch) * int(self.of(batch).max(axis=1) @ self.widths)

    @property
    def costliest(self):
        return int((self.widths @ self.lengths).max())

    def useful(self, batches):
        real = (self.widths @ self.lengths).sum()
        return real / (len(batches) * max(map(self.cost, batches)))


def speech_like(count, seed=0, **options):
    random = np.random.default_rng(seed)
    speech = random.lognormal(6, 0.5, count).astype(int) + 1
    text = (speech / 20 * random.lognormal(0, 0.2, count)).astype(int)
    return Corpus(speech, text, dims=(8, 30), **options)


@st.composite
def corpora(draw, most=300, streams=None):
    """Light and heavy tails, ties, equal lengths, related and unrelated streams."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.integers(1, 12) | st.integers(1, most))
    lengths = []
    for i in range(streams or draw(st.integers(1, 4))):
        kinds = {
            "light": random.integers(1, 1000, count),
            "heavy": (random.pareto(1.0, count).clip(0, 1e4) * 20).astype(int) + 1,
            "ties": random.integers(0 if i else 1, 5, count),
            "equal": np.full(count, 7),
            "related": lengths[0] // 3 + random.integers(0, 9, count) if i else None,
        }
        lengths.append(kinds[draw(st.sampled_from(list(kinds)[: 5 if i else 4]))])
    return Corpus(*lengths, dims=[draw(st.sampled_from([1, 3, 80])) for _ in lengths])


def keys_of(batches):
    return Counter(key for batch in batches for key in batch)


def repeat_share(first, second):
    later = {key: set(batch) for batch in second for key in batch}
    shares = [
        (len(later[key] & set(batch)) - 1) / (len(batch) - 1)
        for batch in first
        for key in batch
        if len(batch) > 1
    ]
    return np.mean(shares) if shares else 0.0
