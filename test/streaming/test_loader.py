import itertools
import random
import subprocess
import sys
import threading
import time
import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet_batching.errors import BatchingError
from espnet_batching.streaming import DataLoader, Vocab


class Instance(dict):
    """Unlike a plain dict, it can be weakly referenced."""


def instance(number):
    """Its label's id is its number."""
    return Instance(tokens=["w"] * (number * 7 % 23), label=number % 1000)


class Source:
    """Re-iterable, without a length. It counts what was read and what is still held."""

    def __init__(self, count=None):
        self.count, self.read, self.most_held = count, 0, 0
        self.held = weakref.WeakValueDictionary()

    def __iter__(self):
        for number in itertools.islice(itertools.count(), self.count):
            self.read += 1
            self.held[number] = item = instance(number)
            self.most_held = max(self.most_held, len(self.held))
            yield item


DATA = list(Source(200))
VOCAB = Vocab.from_instances(Source(1000))
MODES = pytest.mark.parametrize("mode", [{}, {"batch_bins": 100}], ids=["size", "bins"])


def numbers(loader):
    return [label[:, 0].tolist() for _, label in loader]


def flat(loader):
    return sum(numbers(loader), [])


def test_batches_are_int32_ids_padded_with_the_vocabularys_id():
    vocab = Vocab().add("tokens", "a?b_", pad="_", unk="?").add("label", ["x", "y"])
    data = [{"tokens": ("b", "z", "a"), "label": "y"}, {"tokens": [], "label": "x"}]
    [batch] = DataLoader(data, vocab, 2, shuffle=False)
    expected = torch.tensor([[2, 1, 0], [3, 3, 3]]), torch.tensor([[1], [0]])
    torch.testing.assert_close(batch, tuple(tensor.int() for tensor in expected))


@given(
    count=st.integers(0, 150),
    batch_size=st.integers(1, 20),
    buffer=st.none() | st.integers(1, 200),
    bins=st.none() | st.integers(22, 300),
    shuffle=st.booleans(),
    prefetch=st.integers(0, 3),
    as_list=st.booleans(),
)
def test_every_instance_comes_once_with_its_tokens_and_within_the_limits(
    count, batch_size, buffer, bins, shuffle, prefetch, as_list
):
    source = DATA[:count] if as_list else Source(count)
    options = (batch_size, False, shuffle, buffer, True, None, prefetch)
    batches = list(DataLoader(source, VOCAB, *options, batch_bins=bins))
    assert sorted(flat(batches)) == list(range(count))
    for tokens, label in batches:
        lengths = label[:, 0] * 7 % 23
        assert (tokens != 0).sum(1).tolist() == lengths.tolist()
        assert tokens.shape[1] == lengths.max() and len(tokens) <= batch_size
        assert bins is None or tokens.numel() <= bins


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [4, 4, 2]), (True, [4, 4])])
def test_len_counts_the_batches(drop_last, sizes):
    loader = DataLoader(DATA[:10], VOCAB, 4, drop_last)
    assert (list(map(len, numbers(loader))), len(loader)) == (sizes, len(sizes))


def test_without_shuffle_the_order_is_the_sources():
    assert flat(DataLoader(Source(50), VOCAB, 8, shuffle=False)) == list(range(50))


@MODES
def test_samples_get_new_batch_mates_each_pass_and_set_epoch_resumes(mode):
    loader, resumed = (DataLoader(DATA, VOCAB, 8, **mode) for _ in range(2))
    first, second = numbers(loader), numbers(loader)
    assert (
        len(set(map(frozenset, first)) & set(map(frozenset, second))) < len(first) / 2
    )
    resumed.set_epoch(1)
    assert numbers(resumed) == second
    assert numbers(DataLoader(DATA, VOCAB, 8, seed=1, **mode)) != first


def test_without_reshuffling_every_pass_is_the_same_shuffle():
    loader = DataLoader(DATA, VOCAB, 8, reshuffle_each_iteration=False)
    assert flat(loader) == flat(loader) != list(range(200))


def test_by_default_any_item_of_a_list_can_come_first():
    loader = DataLoader(DATA[:10], VOCAB, 10)
    assert {flat(loader)[0] for _ in range(100)} == set(range(10))


def test_a_small_buffer_brings_no_item_forward_by_more_than_its_size():
    order = flat(DataLoader(DATA, VOCAB, 8, shuffle_buffer_size=10))
    assert max(number - place for place, number in enumerate(order)) == 9


def test_batch_bins_packs_similar_lengths_together():
    batches = list(DataLoader(Source(1000), VOCAB, None, batch_bins=200))
    real = sum(int(tokens.count_nonzero()) for tokens, _ in batches)
    assert real / (200 * len(batches)) > 0.8


@pytest.mark.parametrize("shapes", [30, ([30], [1]), [[30], [None]]])
@MODES
def test_padded_shapes_fixes_the_length_and_counts_against_the_bins(shapes, mode):
    loader = DataLoader(DATA[:24], VOCAB, 8, padded_shapes=shapes, **mode)
    assert max(tokens.shape for tokens, _ in loader) == (3 if mode else 8, 30)


@MODES
def test_the_order_is_the_same_whatever_the_parallelism(mode):
    def slow(number):
        time.sleep(random.random() / 5000)
        return instance(number)

    orders = [
        numbers(
            DataLoader(
                range(99), VOCAB, 5, False, True, 30, True, *how, map_fn=slow, **mode
            )
        )
        for how in [(1, 0), (2, 1), (7, 3), (None, 3), (-1, 9)]
    ]
    assert all(order == orders[0] for order in orders)


def test_map_fn_runs_on_several_threads_at_once():
    all_three = threading.Barrier(3, timeout=20)

    def meet(number):
        all_three.wait()
        return instance(number)

    loader = DataLoader(range(3), VOCAB, 1, num_parallel_calls=3, map_fn=meet)
    assert sorted(flat(loader)) == [0, 1, 2]


def test_prefetching_runs_ahead_by_the_batches_asked_for():
    source = Source()
    batches = iter(DataLoader(source, VOCAB, 10, shuffle=False, prefetch_buffer_size=3))
    next(batches)
    deadline = time.monotonic() + 20
    while source.read < 40 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.05)
    assert source.read == 40


@MODES
def test_memory_is_bounded_by_the_buffer_on_an_endless_source(mode):
    source = Source()
    options = {"shuffle_buffer_size": 100, "num_parallel_calls": 2, **mode}
    loader = DataLoader(source, VOCAB, 8, map_fn=lambda item: item, **options)
    for _ in itertools.islice(loader, 300):
        pass
    assert source.read > 1000 and source.most_held < 350


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize(
    ("error", "arrives"), [(OSError, OSError), (StopIteration, RuntimeError)]
)
def test_a_workers_error_reaches_the_caller(threads, prefetch, error, arrives):
    def fail(number):
        if number == 50:
            raise error("number 50")
        return instance(number)

    before = set(threading.enumerate())
    options = {"num_parallel_calls": threads, "prefetch_buffer_size": prefetch}
    with pytest.raises(arrives):
        list(DataLoader(range(200), VOCAB, 4, map_fn=fail, **options))
    assert set(threading.enumerate()) == before


@pytest.mark.parametrize("prefetch", [0, 3])
@MODES
def test_leaving_a_loop_early_leaves_no_thread(prefetch, mode):
    before = set(threading.enumerate())
    options = {"num_parallel_calls": 3, "prefetch_buffer_size": prefetch, **mode}
    for _ in DataLoader(Source(), VOCAB, 4, map_fn=dict, **options):
        assert set(threading.enumerate()) > before
        break
    assert set(threading.enumerate()) == before


def test_a_program_ends_although_it_holds_an_unfinished_iterator():
    program = """
from espnet_batching.streaming import DataLoader, Vocab
data = [{"tokens": ["a"], "label": 0}] * 999
batches = iter(DataLoader(data, Vocab.from_instances(data), 2, map_fn=dict))
next(batches)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=99
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_second_pass_over_a_used_up_generator_is_an_error():
    loader = DataLoader(iter(DATA), VOCAB, 8)
    assert len(flat(loader)) == 200
    with pytest.raises(BatchingError, match="used up"):
        iter(loader)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": None}, "Set it, or set batch_bins"),
        ({"num_parallel_calls": 0}, "num_parallel_calls must be at least 1"),
        ({"batch_bins": 99, "drop_last": True}, "drop_last has no meaning"),
        ({"batch_bins": 21}, "takes 22 bins, over batch_bins 21"),
        ({"padded_shapes": 21}, "22 tokens, over the 21 of padded_shapes"),
        ({"padded_shapes": ([30], [2])}, "padded_shapes must be"),
        ({"instances": len}, "must be iterable"),
        ({"instances": [{"tokens": [], "label": "new"}]}, "'new' is not in the space"),
        ({"instances": [{"tokens": []}]}, "no field 'label'"),
        ({"instances": [{"tokens": "a b", "label": 0}]}, "Split text into tokens"),
        ({"vocab": Vocab().add("tokens", "ab")}, "no padding id"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(BatchingError, match=message):
        list(
            DataLoader(**{"instances": DATA, "vocab": VOCAB, "batch_size": 8} | options)
        )
