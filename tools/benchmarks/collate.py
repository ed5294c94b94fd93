"""Padding a batch, beside ESPnet's collate function, `pad_sequence` and a bare copy."""

from collections.abc import Iterator

import numpy as np
import torch
from espnet2.train.collate_fn import CommonCollateFn
from torch.nn.utils.rnn import pad_sequence

from espnet_batching.collate import CommonCollate, Pad
from tools.benchmarks.timing import at_least, at_most, duration, print_table, race

# Name, items, shortest, longest, other axes. A planned batch holds similar lengths.
TOKENS = [
    ("512 token sequences", 512, 5, 60, ()),
    ("4,096 token sequences", 4096, 5, 60, ()),
    ("32 token sequences", 32, 5, 60, ()),
]
SIGNALS = [
    ("64 filterbanks", 64, 900, 1000, (80,)),
    ("40 waveforms", 40, 144_000, 160_000, ()),
    ("256 filterbanks", 256, 1350, 1500, (80,)),
    ("8 filterbanks", 8, 900, 1000, (80,)),
    ("64 filterbanks, unsorted", 64, 300, 1500, (80,)),
    ("40 waveforms, unsorted", 40, 32_000, 160_000, ()),
]


def measure(arrays: list[np.ndarray], rounds: int) -> dict[str, float]:
    utterances = [(f"utt{i}", {"x": array}) for i, array in enumerate(arrays)]
    tensors = list(map(torch.from_numpy, arrays))
    stock, ours, pad = CommonCollateFn(0.0, 0), CommonCollate(0.0, 0), Pad()
    expected = stock(utterances)[1]["x"]
    torch.testing.assert_close(ours(utterances)[1]["x"], expected, rtol=0, atol=0)
    np.testing.assert_array_equal(pad(arrays), expected)
    contenders = {
        "CommonCollate": lambda: ours(utterances),
        "Pad": lambda: pad(arrays),
        "ESPnet": lambda: stock(utterances),
        "pad_sequence": lambda: pad_sequence(tensors, batch_first=True),
        "bare copy": lambda: np.concatenate(arrays),
    }
    return race(contenders, rounds)


def rows(tokens: bool, rounds: int) -> Iterator[dict[str, str]]:
    rng = np.random.default_rng(0)
    for name, count, shortest, longest, other in TOKENS if tokens else SIGNALS:
        lengths = rng.integers(shortest, longest + 1, count)
        arrays = [
            rng.integers(5000, size=n) if tokens else rng.random((n, *other), "float32")
            for n in lengths
        ]
        times = measure(arrays, rounds)
        row = {"batch": name, "padding": f"{1 - lengths.mean() / lengths.max():.0%}"}
        row |= {contender: duration(time) for contender, time in times.items()}
        common, pad = times["CommonCollate"], times["Pad"]
        row["vs ESPnet"] = at_least(times["ESPnet"] / common, 10 if tokens else 1.5)
        if tokens:
            row["Pad vs pad_sequence"] = at_least(times["pad_sequence"] / pad, 4)
        else:
            row["of the bare copy"] = at_most(
                max(common, pad) / times["bare copy"], 1.2
            )
        yield row


def main(quick: bool = False) -> None:
    torch.set_num_threads(1)  # as in a DataLoader's worker
    rounds = 3 if quick else 31
    print_table("Collate token sequences", rows(True, rounds))
    print_table("Collate signals", rows(False, rounds))


if __name__ == "__main__":
    main()
