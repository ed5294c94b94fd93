import multiprocessing
import random
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet_batching.collate import CommonCollate
from espnet_batching.collate.ordering import Ordering
from espnet_batching.errors import BatchingError
from espnet_batching.streaming.buffers import BufferPlanner, stretch
from espnet_batching.streaming.reading import Reader
from espnet_batching.streaming.utterances import UtteranceStream


class Augmenting:
    """Like ESPnet's dataset with augmentation, it draws from the global generators."""

    def __init__(self):
        self.read = 0

    def __getitem__(self, key):
        self.read += 1
        if key == "broken":
            raise OSError("no such recording")
        frames = random.randint(1, 20) + np.random.randint(20) + torch.randint(20, ())
        speech = np.ones((0 if key == "empty" else int(frames), 2 + len(key) % 2))
        return key, {"speech": speech, "text": np.ones(random.randrange(30), int)}


def stream(count=200, cap=1000, workers=0, keys=(), **options):
    keys = [*map(str, range(count)), *keys]
    reader = Reader(Augmenting(), workers)
    parts = reader, BufferPlanner(cap), CommonCollate(), Ordering("speech")
    return UtteranceStream(keys, *parts, **options)


def shapes(batches):
    return [(keys, batch["speech_lengths"].tolist()) for keys, batch in batches]


@given(
    count=st.integers(1, 80),
    cap=st.integers(210, 2000),
    buffer_size=st.none() | st.integers(2, 50),
    shuffle=st.booleans(),
)
def test_every_utterance_comes_once_within_the_cap(count, cap, buffer_size, shuffle):
    batches = list(
        stream(count, cap, buffer_size=buffer_size, shuffle=shuffle).epoch(1)
    )
    assert sorted(int(key) for keys, _ in batches for key in keys) == list(range(count))
    assert all(b["speech"].numel() + b["text"].numel() <= cap for _, b in batches)


def test_an_epoch_depends_on_neither_workers_nor_global_state_and_changes_none():
    def states():
        torch_state = torch.get_rng_state().tolist()
        return random.getstate(), np.random.get_state()[1].tolist(), torch_state

    epochs = []
    for workers in (0, 1, 2):
        random.random(), np.random.rand(), torch.rand(1)
        before = states()
        epochs.append(shapes(stream(workers=workers, buffer_size=50).epoch(3)))
        assert states() == before
    assert (
        epochs[0] == epochs[1] == epochs[2] != shapes(stream(buffer_size=50).epoch(4))
    )


def test_by_default_a_buffer_holds_a_few_dozen_batches_and_no_more_is_read():
    epochs = stream(5000)
    epochs.reader.dataset.read = 0
    next(epochs.epoch(1))
    mean_bins = 29.5 * 2.5 + 14.5
    assert 20 < epochs.buffer_size * mean_bins / 1000 < 45
    assert epochs.reader.dataset.read <= epochs.buffer_size + 32


@pytest.mark.parametrize("accum_grad", [4, 7])
def test_an_epoch_ends_on_a_whole_update(accum_grad):
    epochs = stream(buffer_size=60, accum_grad=accum_grad)
    assert [len(list(epochs.epoch(e))) % accum_grad for e in range(3)] == [0, 0, 0]


def test_leaving_a_loop_early_leaves_no_worker_and_no_thread_of_ours():
    before = set(multiprocessing.active_children())
    for _ in stream(2000, workers=2, buffer_size=50).epoch(1):
        assert len(set(multiprocessing.active_children()) - before) == 2
        break
    assert set(multiprocessing.active_children()) == before
    assert not [t for t in threading.enumerate() if "espnet_batching" in t.name]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [("broken", OSError, "no such recording"), ("empty", BatchingError, "'empty' has")],
)
def test_a_bad_utterance_in_a_worker_stops_the_caller(key, error, message):
    before = set(multiprocessing.active_children())
    with pytest.raises(error, match=message):
        list(stream(workers=1, keys=[key], buffer_size=50).epoch(1))
    assert set(multiprocessing.active_children()) == before


@given(
    sizes=st.lists(st.integers(1, 5), min_size=1, max_size=5), more=st.integers(0, 25)
)
def test_stretching_splits_batches_and_repeats_only_as_a_last_resort(sizes, more):
    batches = [[(f"{b}.{i}", {}) for i in range(n)] for b, n in enumerate(sizes)]
    steps = min(len(sizes) + more, sum(sizes) + 1)
    stretched, repeats = stretch(batches, steps)
    result = [[key for key, _ in batch] for batch in stretched]
    keys = sum(result, [])
    assert len(result) == steps
    assert set(repeats) == {key for key in keys if keys.count(key) > 1}
    assert (len(set(keys)), len(keys)) == (sum(sizes), max(sum(sizes), steps))
    assert all(len({key[0] for key in batch}) == 1 for batch in result)
