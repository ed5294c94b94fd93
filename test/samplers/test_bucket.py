from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from espnet_batching import BatchingError, BucketBatchSampler
from shape_files import Corpus, corpora, keys_of, repeat_share, speech_like


@given(
    corpora(),
    st.integers(1, 9),
    st.sets(st.integers(1, 999), max_size=4),
    st.booleans(),
)
def test_each_bucket_gives_full_batches_and_its_remainder(
    corpus, size, edges, drop_last
):
    edges = sorted(edges)
    counts = np.bincount(np.digitize(corpus.lengths[0], edges))
    expected = Counter()
    for bucket, count in enumerate(counts):
        expected[bucket, size] += count // size
        expected[bucket, count % size] += bool(count % size and not drop_last)
    options = {"boundaries": edges, "drop_last": drop_last}
    if not +expected:
        with pytest.raises(BatchingError, match="leaves nothing"):
            BucketBatchSampler(size, corpus.files, **options)
        return
    batches = list(BucketBatchSampler(size, corpus.files, **options).generate(5))
    buckets = [set(np.digitize(corpus.of(batch)[0], edges)) for batch in batches]
    assert (
        Counter((*b, len(batch)) for b, batch in zip(buckets, batches, strict=True))
        == +expected
    )
    assert max(keys_of(batches).values()) == 1


def test_a_length_equal_to_a_boundary_goes_to_the_bucket_above():
    sampler = BucketBatchSampler(9, Corpus([9, 10, 11]).files, boundaries=[10])
    assert sorted(sampler) == [("u0",), ("u2", "u1")]


def test_the_dropped_remainder_differs_between_epochs():
    corpus = Corpus(range(1, 11))
    sampler = BucketBatchSampler(4, corpus.files, boundaries=1, drop_last=True)
    assert set(keys_of(b for seed in range(9) for b in sampler.generate(seed))) == set(
        corpus.keys
    )


@given(
    st.lists(st.integers(1, 60), min_size=4, max_size=12, unique=True),
    st.integers(1, 4),
)
def test_a_number_of_buckets_is_placed_to_pad_least(lengths, count):
    def padded(edges):
        bucket = np.digitize(lengths, edges)
        return sum(max(np.compress(bucket == b, lengths)) for b in bucket)

    sampler = BucketBatchSampler(2, Corpus(lengths).files, boundaries=count)
    assert padded(sampler.boundaries) == min(
        map(padded, combinations(sorted(lengths)[1:], count - 1))
    )


def test_by_default_buckets_pad_little_and_batches_are_new():
    corpus = speech_like(6000)
    sampler = BucketBatchSampler(16, corpus.files)
    padded = sum(len(batch) * corpus.of(batch)[0].max() for batch in sampler)
    assert corpus.lengths[0].sum() / padded > 0.94
    assert repeat_share(sampler.generate(1), sampler.generate(2)) <= 0.1


def test_one_long_utterance_does_not_halve_its_whole_bucket():
    corpus = Corpus([10] * 16 + [30] * 4 + [90])
    sampler = BucketBatchSampler(
        8, corpus.files, boundaries=1, max_batch_combined_size=120
    )
    assert sorted((len(b), corpus.of(b).max()) for b in sampler) == [
        (1, 90),
        (4, 30),
        (8, 10),
        (8, 10),
    ]


@pytest.mark.parametrize("cap", [None, -1])
def test_an_unset_or_negative_cap_halves_nothing(cap):
    assert (
        len(
            BucketBatchSampler(2, Corpus([10**6, 5]).files, max_batch_combined_size=cap)
        )
        == 1
    )


def test_an_utterance_over_the_cap_follows_oversize():
    files = Corpus([10, 500, 10]).files
    with pytest.raises(BatchingError, match="'u1'.*max_batch_combined_size to 500"):
        BucketBatchSampler(4, files, max_batch_combined_size=100)
    assert ("u1",) in list(
        BucketBatchSampler(4, files, max_batch_combined_size=100, oversize="keep")
    )


def test_validation_is_sorted_and_never_changes():
    sampler = BucketBatchSampler(
        2, Corpus([5, 1, 4, 2]).files, boundaries=1, shuffle=False
    )
    assert sampler.generate(1) == sampler.generate(2)
    assert sorted(sampler) == [("u0", "u2"), ("u3", "u1")]


def test_accum_grad_splits_only_a_few_batches():
    sampler = BucketBatchSampler(10, Corpus([5] * 1010).files, accum_grad=4)
    sizes = [len(batch) for batch in sampler]
    assert len(sizes) == 104 and sizes.count(10) == 100 and sum(sizes) == 1010


def test_a_small_corpus_is_still_bucketed_by_default():
    assert len(BucketBatchSampler(20, speech_like(300).files).boundaries) == 4
