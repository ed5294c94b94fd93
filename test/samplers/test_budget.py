import logging
import random
from collections import Counter

import numpy as np
import pytest
from espnet2.iterators.sequence_iter_factory import SequenceIterFactory
from espnet2.samplers.abs_sampler import AbsSampler
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching import BatchingError, BudgetBatchSampler
from shape_files import Corpus, corpora, keys_of, repeat_share, speech_like

room = st.floats(1, 3) | st.floats(1, 40)
seeds = st.integers(-1, 10**6)


@settings(max_examples=200)
@given(corpora(), room, seeds, st.booleans())
def test_every_epoch_is_capped_complete_sorted_and_as_long(corpus, room, seed, shuffle):
    cap = int(corpus.costliest * room)
    sampler = BudgetBatchSampler(cap, corpus.files, shuffle=shuffle)
    batches = list(sampler.generate(seed))
    assert len(batches) == len(sampler)
    assert max(map(corpus.cost, batches)) <= cap
    assert keys_of(batches) == Counter(corpus.keys)
    assert all((np.diff(corpus.of(batch)[0]) <= 0).all() for batch in batches)


@given(corpora(), room, seeds, st.randoms(), st.booleans())
def test_line_order_and_global_random_state_play_no_part(
    corpus, room, seed, rng, shuffle
):
    count = len(corpus.keys)
    order = [rng.sample(range(count), count) for _ in corpus.files]
    other = Corpus(*corpus.lengths, dims=corpus.widths, order=order)
    cap = int(corpus.costliest * room)
    expected = list(
        BudgetBatchSampler(cap, corpus.files, shuffle=shuffle).generate(seed)
    )
    random.seed(count)
    np.random.seed(count)
    before = np.random.get_state()[1].copy()
    assert (
        list(BudgetBatchSampler(cap, other.files, shuffle=shuffle).generate(seed))
        == expected
    )
    assert (np.random.get_state()[1] == before).all()


@given(corpora(), room, seeds)
def test_an_epoch_opens_with_its_longest_and_widest_batches(corpus, room, seed):
    batches = list(
        BudgetBatchSampler(int(corpus.costliest * room), corpus.files).generate(seed)
    )
    opening = batches[: len(corpus.files) + 1]
    assert max(map(len, opening)) == max(map(len, batches))
    assert (corpus.of(sum(opening, ())).max(axis=1) == corpus.lengths.max(axis=1)).all()


def test_the_longest_batch_follows_the_first_update():
    corpus = speech_like(2000)
    batches = BudgetBatchSampler(100_000, corpus.files, accum_grad=4).generate(3)
    assert corpus.of(batches[4])[0].max() == corpus.lengths[0].max()


@given(corpora(streams=1), room)
def test_validation_on_one_stream_takes_the_fewest_steps_possible(corpus, room):
    cap = int(corpus.costliest * room)
    costs, steps = sorted(corpus.lengths[0] * corpus.widths[0]), 0
    while costs:
        del costs[-(cap // costs[-1]) :]
        steps += 1
    sampler = BudgetBatchSampler(cap, corpus.files, shuffle=False)
    assert len(sampler) == steps
    assert sampler.generate(1) == sampler.generate(2) == list(sampler)


@given(corpora(), room)
def test_freshness_costs_at_most_a_tenth_more_steps_by_default(corpus, room):
    cap = int(corpus.costliest * room)
    tightest = len(BudgetBatchSampler(cap, corpus.files, shuffle=False))
    assert len(BudgetBatchSampler(cap, corpus.files)) <= 1.1 * tightest + 1e-9


@settings(max_examples=10)
@given(seeds, st.sampled_from([None, 0.03, 0.3]))
def test_at_most_max_repeat_of_the_batch_mates_meet_again(seed, max_repeat):
    corpus = speech_like(6000, seed + 1)
    sampler = BudgetBatchSampler(80_000, corpus.files, max_repeat=max_repeat)
    share = repeat_share(sampler.generate(seed), sampler.generate(seed + 1))
    assert 0 < share <= (max_repeat or 0.1)


@pytest.mark.parametrize("seed", range(3))
def test_batches_are_nearly_as_full_as_any_plan_could_make_them(seed):
    corpus, cap = speech_like(10_000, seed), 150_000
    costs = corpus.widths @ corpus.lengths
    limit = costs.sum() / ((1 / (cap // costs)).sum() * cap)
    assert corpus.useful(list(BudgetBatchSampler(cap, corpus.files))) > limit - 0.06


def test_an_unreachable_max_repeat_is_refused_with_one_that_works():
    corpus = Corpus([10] * 40)
    with pytest.raises(BatchingError, match=r"max_repeat is 0.05.* 0\.231\."):
        BudgetBatchSampler(100, corpus.files, max_repeat=0.05)
    assert len(BudgetBatchSampler(100, corpus.files, max_repeat=0.231)) == 4


def test_a_long_utterance_does_not_inflate_a_batch_of_short_ones():
    batches = BudgetBatchSampler(1000, Corpus([100, 100, 100, 900]).files)
    assert sorted(map(sorted, batches)) == [["u0", "u1", "u2"], ["u3"]]


def test_a_long_text_counts_even_where_the_speech_is_shortest():
    corpus = Corpus([100, 101, 102, 103], [500, 5, 5, 5])
    assert sorted(BudgetBatchSampler(1000, corpus.files)) == [
        ("u0",),
        ("u3", "u2", "u1"),
    ]


def test_an_oversize_utterance_is_an_error_with_the_ways_out():
    with pytest.raises(BatchingError) as error:
        BudgetBatchSampler(1000, Corpus([10, 1500, 20, 1200]).files)
    for part in (
        "speech_shape:2",
        "'u1'",
        "1,500 bins",
        "batch_bins to 1,500",
        "oversize",
    ):
        assert part in str(error.value)


@pytest.mark.parametrize(("oversize", "alone"), [("keep", [("u1",)]), ("drop", [])])
def test_oversize_keeps_or_drops_and_logs_the_key(oversize, alone, caplog):
    sampler = BudgetBatchSampler(1000, Corpus([10, 1500, 20]).files, oversize=oversize)
    assert sorted(sampler) == [*alone, ("u2", "u0")]
    assert "'u1'" in caplog.text


def test_ascending_batches_put_the_shortest_first():
    sampler = BudgetBatchSampler(99, Corpus([2, 3, 1]).files, sort_in_batch="ascending")
    assert list(sampler) == [("u2", "u0", "u1")]


def test_one_log_line_states_the_figures(caplog):
    caplog.set_level(logging.INFO)
    BudgetBatchSampler(1000, Corpus([100, 100, 50, 900]).files)
    (line,) = caplog.messages
    assert line.startswith(
        "[train] budget: 4 utterances in 2 steps of 1-3; fullest batch 90.0% of 1,000 "
        "bins; padding 4.2%; useful 63.9%; 100.0% of batch-mates repeat; planned in"
    )


@pytest.mark.parametrize("steps", [None, 7, 150])
@pytest.mark.parametrize("shuffle", [False, True])
def test_espnets_factory_walks_through_whole_passes(steps, shuffle):
    corpus = speech_like(500)
    sampler = BudgetBatchSampler(60_000, corpus.files)
    assert isinstance(sampler, AbsSampler)
    factory = SequenceIterFactory(corpus.keys, sampler, steps, shuffle=shuffle)
    seen = [
        b for epoch in range(1, 30) for b in factory.build_iter(epoch).batch_sampler
    ]
    first, second = seen[: len(sampler)], seen[len(sampler) : 2 * len(sampler)]
    assert keys_of(first) == keys_of(second) == Counter(corpus.keys)
    assert set(first) != set(second)
