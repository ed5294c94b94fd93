"""Tokens to padded batches, beside torch's DataLoader and, if installed, `tf.data`."""

import importlib.util
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from espnet_batching.collate import CommonCollate
from espnet_batching.collate.ordering import Ordering
from espnet_batching.streaming import DataLoader, Vocab
from espnet_batching.streaming.buffers import BufferPlanner, bins
from espnet_batching.streaming.reading import Reader
from espnet_batching.streaming.utterances import UtteranceStream
from tools.benchmarks.timing import at_least, at_most, duration, print_table, race

# Name, instances, shortest, longest, batch size.
INPUTS = [
    ("sentences, batches of 32", 20_000, 5, 60, 32),
    ("sentences, batches of 8", 2_000, 5, 60, 8),
    ("sentences, batches of 256", 100_000, 5, 60, 256),
    ("documents, batches of 32", 4_000, 100, 500, 32),
]
WORDS = 30_000


def make_instances(count: int, shortest: int, longest: int) -> list[dict[str, Any]]:
    """Words with Zipf's frequencies, each its own string, as `str.split` makes them."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest + 1, count)
    words = np.split(rng.zipf(1.2, lengths.sum()) % WORDS, lengths.cumsum()[:-1])
    return [
        {"tokens": [f"w{word}" for word in text.tolist()], "label": f"class{i % 5}"}
        for i, text in enumerate(words)
    ]


class Encoder:
    """The peers' vocabulary: plain dictionaries."""

    def __init__(self, vocab: Vocab) -> None:
        self.tokens, self.labels = (
            {s: i for i, s in enumerate(vocab.decode(range(vocab.size(name)), name))}
            for name in ("tokens", "label")
        )

    def __call__(self, instance: dict[str, Any]) -> tuple[list[int], list[int]]:
        find = self.tokens.get
        return [find(t, 1) for t in instance["tokens"]], [
            self.labels[instance["label"]]
        ]

    def collate(self, batch: list[dict[str, Any]]) -> tuple[torch.Tensor, torch.Tensor]:
        texts, labels = zip(*map(self, batch), strict=True)
        tensors = [torch.tensor(text, dtype=torch.int32) for text in texts]
        return pad_sequence(tensors, True), torch.tensor(labels, dtype=torch.int32)


def tf_data(instances: list[Any], encode: Encoder, batch_size: int) -> Iterable[Any]:
    import tensorflow as tf

    signature = (tf.TensorSpec([None], tf.int32), tf.TensorSpec([1], tf.int32))
    source = tf.data.Dataset.from_generator(
        lambda: map(encode, instances), output_signature=signature
    )
    return source.shuffle(len(instances)).padded_batch(batch_size).prefetch(3)


def rows(quick: bool) -> Iterator[dict[str, str]]:
    for name, count, shortest, longest, size in INPUTS[: 1 if quick else None]:
        instances = make_instances(count, shortest, longest)
        vocab = Vocab.from_instances(instances, min_count=2)  # leaves unknown words
        encode = Encoder(vocab)
        stock = partial(
            torch.utils.data.DataLoader,
            instances,
            size,
            True,
            collate_fn=encode.collate,
        )
        peers = {"torch": stock(), "torch, 2 workers": stock(num_workers=2)}
        if importlib.util.find_spec("tensorflow"):
            peers["tf.data"] = tf_data(instances, encode, size)
        ours = {
            "ours": DataLoader(instances, vocab, size),
            "no prefetch": DataLoader(instances, vocab, size, prefetch_buffer_size=0),
            "batch_bins": DataLoader(instances, vocab, None, batch_bins=size * longest),
        }
        passes = {key: partial(deque, it, 0) for key, it in (ours | peers).items()}
        times = race(passes, 3 if quick else 5)
        row = {"input": f"{count:,} {name}"}
        row |= {key: duration(seconds) for key, seconds in times.items()}
        best = min(times[peer] for peer in peers)
        yield row | {"vs the fastest peer": at_least(best / times["ours"], 2)}


class Recordings:
    """Silence of 1 to 30 seconds at 16 kHz, with a transcript in proportion."""

    def __getitem__(self, key: str) -> tuple[str, dict[str, np.ndarray]]:
        seconds = np.clip(np.random.default_rng(int(key)).lognormal(1.8, 0.6), 1, 30)
        speech = np.zeros(int(seconds * 16_000), np.float32)
        return key, {"speech": speech, "text": np.zeros(int(seconds * 4), np.int64)}


def recipe_rows(count: int, cap: int = 2_000_000) -> Iterator[dict[str, str]]:
    keys = list(map(str, range(count)))
    parts = Reader(Recordings()), BufferPlanner(cap), CommonCollate(), Ordering()
    real = sum(bins(Recordings()[key]) for key in keys)
    for size in (128, None, 2048):
        stream = UtteranceStream(keys, *parts, buffer_size=size)
        start = time.perf_counter()
        padded = [b["speech"].numel() + b["text"].numel() for _, b in stream.epoch(1)]
        yield {
            "buffer_size": f"{stream.buffer_size:,}" + " (default)" * (size is None),
            "steps": f"{len(padded):,}",
            "peak": at_most(max(padded) / cap, 1, "", 3),
            "useful": f"{real / (len(padded) * max(padded)):.1%}",
            "time a step": duration((time.perf_counter() - start) / len(padded)),
        }


def main(quick: bool = False) -> None:
    print_table("One shuffled pass, from tokens to padded batches", rows(quick))
    if not importlib.util.find_spec("tensorflow"):
        print("\ntf.data was not measured: install tensorflow-cpu to include it.")
    count = 2048 if quick else 20_480
    print_table(f"iterator_type: stream, {count:,} utterances", recipe_rows(count))


if __name__ == "__main__":
    main()
