import logging
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching import BatchingError, BucketBatchSampler, BudgetBatchSampler
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.conf import CostConf, WeightsConf
from espnet_batching.samplers.request import Request
from shape_files import Corpus, corpora, keys_of, speech_like

weight = st.sampled_from([0, 0.1, 1, 2.5])


@given(corpora(streams=2), weight, weight, weight, weight, st.floats(1, 20))
def test_the_cap_holds_on_every_cost_term(corpus, linear, square, product, item, room):
    def cost(speech, text):
        own = linear * speech + corpus.widths[1] * text
        return own + square * speech**2 + product * speech * text + item

    cap = int(cost(*corpus.lengths).max() * room) + 1
    terms = {"linear": {"speech": linear}, "quadratic": {"speech": square}}
    terms.update(product={"speech*text": product}, per_item=item)
    batches = list(BudgetBatchSampler(cap, corpus.files, cost=terms))
    assert all(
        len(b) * cost(*corpus.of(b).max(axis=1)) <= cap * (1 + 1e-12) for b in batches
    )
    assert keys_of(batches) == Counter(corpus.keys)


def test_a_product_term_caps_frames_times_tokens():
    cost = {"linear": {"speech": 0, "text": 0}, "product": {"speech*text": 1}}
    corpus = Corpus([100] * 4 + [10] * 4, [10] * 4 + [100] * 4)
    assert [
        len(batch) for batch in BudgetBatchSampler(4000, corpus.files, cost=cost)
    ] == [4, 4]


@pytest.mark.parametrize("rate", [{"sample_rate": 100}, {"frame_shift": 0.01}])
def test_max_seconds_caps_the_padded_speech_alone(rate):
    # In floats, 1.14 s is just under three utterances of 38 frames.
    files = Corpus([38] * 12, [999] * 12, dims=(80, 80)).files[::-1]
    assert {len(b) for b in BudgetBatchSampler(1, files, max_seconds=1.14, **rate)} == {
        3
    }
    assert {len(b) for b in BucketBatchSampler(8, files, max_seconds=1.14, **rate)} == {
        2
    }


@pytest.mark.parametrize(
    ("shape", "rate", "way_out"),
    [
        ("773,80", {"sample_rate": 16000}, "0.048 s on average.*give frame_shift"),
        ("123680", {"frame_shift": 0.01}, "1,236.800 s on average.*give sample_rate"),
        ("123680,8", {"sample_rate": 16000}, None),
        ("773", {"frame_shift": 0.01}, None),
    ],
)
def test_frames_are_not_taken_for_samples(tmp_path, shape, rate, way_out):
    path = tmp_path / "speech_shape"
    path.write_text("".join(f"u{i} {shape}\n" for i in range(6)))
    options = {"max_seconds": 24, "oversize": "keep", **rate}
    if way_out is None:
        assert list(map(len, BudgetBatchSampler(None, [path], **options))) == [3, 3]
    else:
        with pytest.raises(BatchingError, match=way_out):
            BudgetBatchSampler(None, [path], **options)


def test_an_empty_input_is_an_error_that_min_length_lifts(caplog):
    caplog.set_level(logging.INFO)
    files = Corpus([5, 0, 7], [0, 3, 3]).files
    with pytest.raises(
        BatchingError, match="speech_shape:2: utterance 'u1'.*min_length"
    ):
        BudgetBatchSampler(99, files)
    assert list(BudgetBatchSampler(99, files, min_length={"speech": 1})) == [
        ("u2", "u0")
    ]
    assert "leaves out 1 of 3" in caplog.text


def test_length_limits_are_inclusive():
    files = Corpus([1, 2, 3, 4], [9, 9, 9, 10]).files
    sampler = BudgetBatchSampler(
        99, files, min_length={"speech": 2}, max_length={"text": 9}
    )
    assert list(sampler) == [("u2", "u1")]


@pytest.mark.parametrize("lengths", [[10] * 33, range(100, 133)])
def test_max_batch_size_leaves_no_stub_of_a_batch(lengths):
    sampler = BudgetBatchSampler(10**6, Corpus(lengths).files, max_batch_size=16)
    assert [len(batch) for batch in sampler] == [11, 11, 11]


@settings(max_examples=100)
@given(corpora(), st.integers(2, 4), st.floats(2, 10), st.integers(0, 20))
def test_least_and_largest_sizes_hold_where_the_cap_has_room(corpus, least, room, more):
    cap = int(corpus.widths @ corpus.lengths.max(axis=1) * least * room)
    sizes = {"min_batch_size": least, "max_batch_size": 2 * least + more}
    if len(corpus.keys) < least:
        with pytest.raises(BatchingError, match="min_batch_size"):
            BudgetBatchSampler(cap, corpus.files, **sizes)
        return
    batches = list(BudgetBatchSampler(cap, corpus.files, **sizes))
    assert all(
        least <= len(b) <= 2 * least + more and corpus.cost(b) <= cap for b in batches
    )
    assert keys_of(batches) == Counter(corpus.keys)


def test_a_min_batch_size_that_the_cap_forbids_is_refused():
    with pytest.raises(
        BatchingError, match="'u1'.*min_batch_size.*batch_bins to 1,200"
    ):
        BudgetBatchSampler(1000, Corpus([10, 600, 10]).files, min_batch_size=2)


def test_categories_never_mix_and_are_priced_by_their_own_dimensions():
    corpus = speech_like(400)
    channels = [1 + 5 * (i % 3 == 0) for i in range(400)]
    shapes = [
        f"{n},{c}" if c > 1 else n
        for n, c in zip(corpus.lengths[0], channels, strict=True)
    ]
    files = [corpus.write("speech_shape", shapes)]
    with pytest.raises(BatchingError, match="utt2category"):
        BudgetBatchSampler(30_000, files)
    categories = corpus.write("utt2category", [f"{c}ch" for c in channels])
    fills = {1: [], 6: []}
    for batch in BudgetBatchSampler(30_000, files, utt2category_file=categories):
        (width,) = {channels[int(key[1:])] for key in batch}
        fills[width].append(len(batch) * corpus.of(batch)[0].max() * width / 30_000)
    assert all(0.9 < max(fill) <= 1 for fill in fills.values())


def test_tens_of_thousands_of_categories_are_planned():
    corpus = speech_like(63_000)
    categories = corpus.write("utt2category", np.arange(63_000) // 3)
    sampler = BudgetBatchSampler(
        corpus.costliest, corpus.files, utt2category_file=categories
    )
    batches = list(sampler)
    assert keys_of(batches) == dict.fromkeys(corpus.keys, 1)
    assert all(len({int(key[1:]) // 3 for key in batch}) == 1 for batch in batches)
    assert sampler.figures().peak <= 1 and len(batches) < 1.1 * 21_000


def test_a_large_corpus_on_many_ranks_is_mixed_just_enough():
    corpus = speech_like(200_000)
    sampler = BudgetBatchSampler(150_000, corpus.files, world_size=4, per_gpu=True)
    assert 0.08 < sampler.figures().repeat <= 0.1


def test_the_cap_holds_after_the_worst_configured_stretch():
    slow = [
        [0.5, "speed_perturb", {"factor": 0.9}],
        [0.5, "speed_perturb", {"factor": 1.1}],
    ]
    effects = [[1, slow], [1, "time_stretch", {"factor": 0.8}], [1, "reverse", {}]]
    config = {"batch_bins": 1000, "train_shape_file": Corpus([100] * 70).files}
    config["valid_shape_file"] = config["train_shape_file"]

    def size(train=True, **options):
        preprocessor = {"data_aug_effects": effects, "data_aug_prob": 0.5, **options}
        request = Request.from_config(
            {**config, "preprocessor_conf": preprocessor}, train
        )
        return max(map(len, BudgetBatchSampler.from_request(request)))

    assert [size(), size(data_aug_num=[1, 2]), size(data_aug_prob=0), size(False)] == [
        8,
        7,
        10,
        10,
    ]


def test_validation_inherits_the_cap_but_nothing_that_drops_data():
    corpus = Corpus([1, 50, 50, 500])
    conf = {
        "oversize": "drop",
        "min_length": {"speech": 9},
        "weights": {"max_utterances": 1},
    }
    conf.update(max_seconds=1, sample_rate=100)

    def batches(**own):
        request = Request(
            corpus.files, train=False, batch_conf=conf, valid_batch_conf=own
        )
        return sorted(map(sorted, BudgetBatchSampler.from_request(request)))

    assert batches() == [["u0"], ["u1", "u2"], ["u3"]]
    assert batches(max_length={"speech": 9}) == [["u0"]]
    assert batches(max_seconds=20) == [corpus.keys]


@pytest.mark.parametrize("number", ["16e2", "1_600", "1600", 1600.0, np.int64(1600)])
def test_numbers_mean_the_same_however_they_are_typed(number):
    files = Corpus([1600, 1601]).files
    assert list(BudgetBatchSampler(number, files, max_length={"speech": number})) == [
        ("u0",)
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (
            "budget",
            {"batch_conf": {"oversise": "keep"}},
            "Did you mean 'oversize'.*max_repeat",
        ),
        ("budget", {"batch_conf": {"shuffle": False}}, "no option 'shuffle'"),
        (
            "budget",
            {"batch_conf": {"oversize": "kep"}},
            "not 'kep'. Did you mean 'keep'",
        ),
        ("budget", {"batch_conf": {"max_repeat": 10}}, "from 0 to 1, not 10"),
        ("budget", {"batch_conf": {"max_seconds": 10}}, "sample_rate"),
        ("budget", {"batch_conf": {"sample_rate": 8000}}, "max_seconds"),
        (
            "budget",
            {"batch_conf": {"min_length": {"speach": 1}}},
            "Did you mean 'speech'",
        ),
        ("budget", {"batch_conf": {"min_length": {"speech": 99}}}, "leaves none"),
        ("budget", {"batch_conf": {"cost": {"per_item": -1}}}, "0 or more"),
        (
            "budget",
            {"batch_conf": {"cost": {"linear": {"speech": 0}}}},
            "costs nothing",
        ),
        ("budget", {"batch_conf": {"max_memory": "1GiB"}}, "measure a model"),
        ("budget", {"batch_bins": 10**30}, "the limit is"),
        ("budget", {"drop_last": True}, "drop_last_iter"),
        (
            "budget",
            {"train": False, "valid_batch_conf": {"max_repeat": 0.1}},
            "for training",
        ),
        ("bucket", {"batch_conf": {"boundaries": [5, 5]}}, "rising"),
        ("bucket", {"batch_conf": {"cost": {}}}, "no option 'cost'.*batch_type budget"),
        ("budget", {"batch_conf": {"boundaries": 4}}, "belongs to batch_type bucket"),
        ("budget", {"batch_conf": {"max_duration": 9}}, "is max_seconds here"),
        ("budget", {"batch_conf": {"batch_bins": 9}}, "top level"),
        ("bucket", {"batch_size": 2, "world_size": 4}, "Raise batch_size"),
        ("fast_numel", {"max_batch_size": 4}, "max_batch_size is 4"),
        ("fast_length", {"batch_conf": {"max_repeat": 0.1}}, "batch_conf"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(name, options, message):
    with pytest.raises(BatchingError, match=message):
        BATCH_TYPES[name].from_request(Request(Corpus([5] * 8).files, **options))


leaves = st.none() | st.booleans() | st.integers(-3, 99) | st.floats() | st.integers()
leaves |= st.sampled_from(
    ["", "1e3", "1e-400", "1e999999", "nan", "keep", "speech", "\0"]
)
fields = [*CostConf.__annotations__, *WeightsConf.__annotations__]
names = st.sampled_from(["speech", "text", "speech*text", *fields])
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(names, v, max_size=2)
)
top = (
    "max_repeat oversize per_gpu max_seconds sample_rate frame_shift min_length"
    " max_length "
)
top += "weights cost boundaries max_batch_combined_size"


@settings(max_examples=500)
@given(
    st.sampled_from(["budget", "bucket"]),
    st.dictionaries(st.sampled_from(top.split()), values, max_size=2),
)
def test_any_batch_conf_gives_batches_or_a_clear_error(name, conf):
    corpus = Corpus([5, 9, 70, 3], [1, 0, 2, 2])
    try:
        sampler = BATCH_TYPES[name].from_request(Request(corpus.files, batch_conf=conf))
    except BatchingError as error:
        assert any(
            word in str(error)
            for word in (*conf, *map(str, conf.values()), "cannot be read")
        )
    else:
        assert len(list(sampler)) == len(sampler) > 0
