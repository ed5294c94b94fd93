"""`random_crop`, beside a slice per sequence and `pad_sequence`."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence

from espnet_batching.collate import random_crop
from tools.benchmarks.timing import at_least, duration, print_table, race

# Name, time, batch, other axes, and the target for the forward pass.
INPUTS = [
    ("512 short sequences", 50, 512, (), 5),
    ("512 short, 16 features", 50, 512, (16,), 5),
    ("64 filterbanks", 1000, 64, (80,), 1),
    ("40 waveforms", 160_000, 40, (), 1),
]


def crop_in_a_loop(
    xs: torch.Tensor, lengths: list[int], batch_first: bool
) -> tuple[torch.Tensor, list[int]]:
    """The peer at its best: all the random draws are made in one call."""
    crops = []
    draws = torch.rand(len(lengths), 2).tolist()
    for i, (length, (ratio, place)) in enumerate(zip(lengths, draws, strict=True)):
        size = max(int(length * (0.1 + 0.9 * ratio)), 1)
        start = int(place * (length - size + 1))
        window = slice(start, start + size)
        crops.append(xs[i, window] if batch_first else xs[window, i])
    return pad_sequence(crops, batch_first), [len(crop) for crop in crops]


def both_ways(crop: Callable, xs: torch.Tensor, lengths: list[int]) -> None:
    crops, _ = crop(xs, lengths)
    torch.autograd.grad(crops, xs, crops.detach())


def measure(
    xs: torch.Tensor, lengths: list[int], batch_first: bool, rounds: int
) -> tuple[dict[str, float], dict[str, float]]:
    crops = {
        "ours": partial(random_crop, batch_first=batch_first),
        "loop": partial(crop_in_a_loop, batch_first=batch_first),
    }
    leaf = xs.clone().requires_grad_()
    forward = {name: partial(crop, xs, lengths) for name, crop in crops.items()}
    full = {n: partial(both_ways, crop, leaf, lengths) for n, crop in crops.items()}
    return race(forward, 3 * rounds), race(full, rounds)


def main(quick: bool = False) -> None:
    torch.manual_seed(0)
    rows = []
    for name, time, batch, other, target in INPUTS:
        lengths = torch.randint(time // 2, time + 1, (batch,)).tolist()
        for batch_first in (False, True):
            xs = torch.rand(*((batch, time) if batch_first else (time, batch)), *other)
            forward, full = measure(xs, lengths, batch_first, 1 if quick else 5)
            rows.append(
                {
                    "batch": name + ", batch first" * batch_first,
                    "forward": duration(forward["ours"]),
                    "loop": duration(forward["loop"]),
                    "speed-up": at_least(forward["loop"] / forward["ours"], target),
                    "with backward": duration(full["ours"]),
                    "loop with backward": duration(full["loop"]),
                    "its speed-up": at_least(full["loop"] / full["ours"], 8),
                }
            )
    print_table(f"random_crop, torch threads: {torch.get_num_threads()}", rows)


if __name__ == "__main__":
    main()
