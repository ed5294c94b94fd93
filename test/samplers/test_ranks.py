import logging
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching import BatchingError, BucketBatchSampler, BudgetBatchSampler
from shape_files import Corpus, corpora, keys_of, repeat_share, speech_like


def on_ranks(cls, number, corpus, world, **options):
    return [
        cls(number, corpus.files, world_size=world, rank=r, **options)
        for r in range(world)
    ]


@settings(max_examples=100)
@given(corpora(), st.floats(1, 12), st.integers(2, 5), st.integers(1, 3), st.booleans())
def test_ranks_take_equal_steps_and_keep_their_utterances(
    corpus, room, world, accum, shuffle
):
    cap = int(corpus.costliest * room)
    ranks = on_ranks(
        BudgetBatchSampler,
        cap * world,
        corpus,
        world,
        accum_grad=accum,
        shuffle=shuffle,
    )
    epochs = [list(sampler.generate(1)) for sampler in ranks]
    steps = len(ranks[0])
    for sampler, batches in zip(ranks, epochs, strict=True):
        assert len(batches) == len(sampler) == steps
        assert min(map(len, batches)) > 0 and max(map(corpus.cost, batches)) <= cap
        assert (
            set(keys_of(batches))
            == set(keys_of(sampler.generate(2)))
            == sampler.rank_keys()
        )
    seen, count = keys_of(sum(epochs, [])), len(corpus.keys)
    assert set(seen) == set(corpus.keys)
    if seen.total() > count:
        tightest = len(BudgetBatchSampler(cap, corpus.files, shuffle=False))
        assert tightest > count // world * world
        assert seen.total() == count + -count % world
    assert steps % accum == 0 or (steps + -steps % accum) * world > count
    opening = [key for batches in epochs for batch in batches[:6] for key in batch]
    assert (corpus.of(opening).max(axis=1) == corpus.lengths.max(axis=1)).all()


@given(
    corpora(),
    st.integers(1, 9),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_buckets_are_dealt_to_ranks_too(corpus, size, world, accum, kinds):
    category = {key: i % kinds for i, key in enumerate(corpus.keys)}
    options = {
        "utt2category_file": corpus.write("utt2category", list(category.values()))
    }
    cap = int(corpus.lengths[0].max()) * 2
    options.update(accum_grad=accum, boundaries=3, max_batch_combined_size=cap * world)
    epochs = [
        list(s.generate(1))
        for s in on_ranks(BucketBatchSampler, size * world, corpus, world, **options)
    ]
    for step in zip(*epochs, strict=True):
        assert len({category[key] for batch in step for key in batch}) == 1
        assert all(
            0 < len(b) <= size and len(b) * corpus.of(b)[0].max() <= cap for b in step
        )
    seen = keys_of(sum(epochs, []))
    assert set(seen) == set(corpus.keys)
    assert seen.total() - len(corpus.keys) < world * kinds
    twice = {category[key] for key in seen if seen[key] > 1}
    assert all(
        len(batch) == 1 for batch in sum(epochs, []) if category[batch[0]] in twice
    )


@pytest.mark.parametrize(
    ("cls", "number"), [(BudgetBatchSampler, 400_000), (BucketBatchSampler, 32)]
)
def test_1001_utterances_come_once_on_4_ranks(cls, number):
    corpus = speech_like(1001)
    ranks = on_ranks(cls, number, corpus, 4)
    assert len({len(list(sampler)) for sampler in ranks}) == 1
    assert keys_of(batch for sampler in ranks for batch in sampler) == Counter(
        corpus.keys
    )


def test_a_step_costs_about_the_same_on_all_ranks_and_batches_stay_new():
    corpus = speech_like(20_000)
    ranks = on_ranks(BudgetBatchSampler, 100_000, corpus, 4, per_gpu=True)
    costs = np.array([list(map(corpus.cost, sampler)) for sampler in ranks])
    assert (costs.max(axis=0) / costs.mean(axis=0)).mean() < 1.03
    assert np.mean([repeat_share(s.generate(1), s.generate(2)) for s in ranks]) <= 0.1


def test_the_fewest_utterances_are_repeated_and_logged_where_ranks_cannot_be_filled(
    caplog,
):
    ranks = on_ranks(BudgetBatchSampler, 40, Corpus([10] * 7), 4)
    seen = keys_of(batch for sampler in ranks for batch in sampler)
    assert sorted(seen.values()) == [1] * 6 + [2]
    assert repr(seen.most_common(1)[0][0]) in caplog.text


@pytest.mark.parametrize(
    ("per_gpu", "cap"),
    [
        (False, "1,000 bins per rank (8,000 in all on 8 ranks)"),
        (True, "8,000 bins per rank (64,000 in all on 8 ranks)"),
    ],
)
def test_the_log_states_the_global_cap_and_each_ranks(per_gpu, cap, caplog):
    caplog.set_level(logging.INFO)
    BudgetBatchSampler(8000, Corpus([100] * 800).files, world_size=8, per_gpu=per_gpu)
    assert cap in caplog.text


def test_the_budget_that_an_error_suggests_counts_all_ranks():
    with pytest.raises(BatchingError, match="Raise batch_bins to 1,200"):
        BudgetBatchSampler(1000, Corpus([300] * 8).files, world_size=4)
