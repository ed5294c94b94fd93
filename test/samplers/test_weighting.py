from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from espnet_batching import BatchingError, BucketBatchSampler, BudgetBatchSampler
from espnet_batching.samplers.request import Request
from shape_files import corpora, keys_of, speech_like


@pytest.fixture(scope="module")
def corpus():
    corpus = speech_like(5050)
    corpus.groups = corpus.write("utt2group", ["small"] * 50 + ["large"] * 5000)
    return corpus


def is_small(key):
    return int(key[1:]) < 50


def small_share(batches):
    seen = keys_of(batches)
    return sum(count for key, count in seen.items() if is_small(key)) / seen.total()


@pytest.mark.parametrize(
    ("cls", "number"), [(BudgetBatchSampler, 100_000), (BucketBatchSampler, 16)]
)
def test_a_small_corpus_gets_its_share_and_the_large_one_is_still_covered(
    corpus, cls, number
):
    weights = {"utt2group": corpus.groups, "shares": {"small": 1, "large": 3}}
    sampler = cls(number, corpus.files, weights=weights)
    epochs = [list(sampler.generate(seed)) for seed in (7, 8)]
    for batches in epochs:
        assert len(batches) == len(sampler)
        assert small_share(batches) == pytest.approx(0.25, abs=0.005)
        assert keys_of(batches).total() == pytest.approx(5050, rel=0.01)
        assert all(len(set(batch)) == len(batch) for batch in batches)
        assert sum(
            len(set(map(is_small, batch))) == 2 for batch in batches
        ) > 0.8 * len(batches)
    assert set(keys_of(epochs[0] + epochs[1])) == set(corpus.keys)


def test_a_temperature_flattens_the_shares_within_the_limit_on_utterances(corpus):
    conf = {"weights": {"temperature": 2, "max_utterances": 440}}
    request = Request(corpus.files, data_dir=corpus.folder, batch_conf=conf)
    batches = list(BudgetBatchSampler.from_request(request))
    assert keys_of(batches).total() == 440
    assert small_share(batches) == pytest.approx(1 / 11)


def test_utterances_that_take_turns_come_equally_often(corpus):
    sampler = BudgetBatchSampler(
        100_000, corpus.files, weights={"max_utterances": 3030}
    )
    seen = keys_of(batch for seed in range(5) for batch in sampler.generate(seed))
    assert max(seen.values()) - min(seen[key] for key in corpus.keys) <= 1


def test_a_share_of_zero_leaves_a_group_out(corpus):
    weights = {"utt2group": corpus.groups, "shares": {"small": 1, "large": 0}}
    assert keys_of(BudgetBatchSampler(10**5, corpus.files, weights=weights)) == Counter(
        corpus.keys[:50]
    )


@given(
    corpora(), st.floats(1, 9), st.floats(0.5, 9), st.integers(1, 3), st.integers(-1, 9)
)
def test_weights_keep_the_cap_and_never_put_a_key_twice_in_a_batch(
    corpus, room, heat, world, seed
):
    groups = corpus.write(
        "utt2group", [i.bit_length() // 2 for i in range(len(corpus.keys))]
    )
    cap, weights = (
        int(corpus.costliest * room),
        {"utt2group": groups, "temperature": heat},
    )
    sampler = BudgetBatchSampler(
        cap, corpus.files, weights=weights, per_gpu=True, world_size=world
    )
    batches = list(sampler.generate(seed))
    assert len(batches) == len(sampler)
    assert all(
        corpus.cost(batch) <= cap and len(set(batch)) == len(batch) for batch in batches
    )
    assert set(keys_of(batches)) <= sampler.rank_keys()


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ({"small": 1}, "lacks 'large'"),
        ({"smal": 1, "large": 1}, "Did you mean 'small'"),
    ],
)
def test_shares_must_name_exactly_the_groups(corpus, shares, message):
    with pytest.raises(BatchingError, match=message):
        BudgetBatchSampler(
            10**5, corpus.files, weights={"utt2group": corpus.groups, "shares": shares}
        )


def test_utterances_that_take_turns_keep_to_their_buckets(corpus):
    options = {"boundaries": [300, 500], "weights": {"max_utterances": 200}}
    sampler = BucketBatchSampler(8, corpus.files, **options)
    for batch in (b for seed in range(30) for b in sampler.generate(seed)):
        assert len({(n >= 300, n >= 500) for n in corpus.of(batch)[0]}) == 1
