from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from espnet2.train.collate_fn import CommonCollateFn

import support
from espnet_batching.collate import CommonCollate
from espnet_batching.errors import BatchingError
from espnet_batching.integration.collate import choose_collate

CROP = {"streams": ["speech_mix", "speech_ref1"], "min_ratio": 0.3, "max_ratio": 0.7}
CROPPING = {"batch_type": "budget", "collate_conf": {"crop": CROP}}


class OwnCollate(CommonCollateFn):
    def __call__(self, data):
        return "own", super().__call__(data)[1]


def choose(collate, conf=None, mode="train", names=("speech",)):
    args = Namespace(seed=0, sort_in_batch="descending", collate_conf=conf)
    options = SimpleNamespace(
        collate_fn=collate,
        distributed=False,
        shape_files=["speech_shape"],
        data_path_and_name_and_type=[("file", name, "sound") for name in names],
    )
    return choose_collate(args, options, mode)


def test_the_stock_function_is_replaced_with_its_settings():
    stock = CommonCollateFn(
        float_pad_value=2.0, int_pad_value=-1, not_sequence=["sids"]
    )
    assert choose(stock) == CommonCollate(2.0, -1, {"sids"})


@pytest.mark.parametrize("own", [OwnCollate(), len])
def test_a_tasks_own_function_is_left_alone(own):
    assert choose(own) is own


def test_a_tasks_own_function_receives_the_crops():
    conf = {"crop": {"streams": ["speech"], "min_ratio": "0.5", "max_ratio": 0.5}}
    mark, batch = choose(OwnCollate(), conf)([("a", {"speech": np.ones(10)})])
    assert (mark, batch["speech"].shape) == ("own", (1, 5))


@pytest.mark.parametrize(
    ("conf", "names", "message"),
    [
        ({"crp": {}}, ["speech"], "Did you mean 'crop'"),
        ({"crop": {}}, ["speech"], "collate_conf.crop lacks 'streams'"),
        ({"crop": CROP | {"min_ratio": 0.9}}, ["speech"], "crop.min_ratio is 0.9"),
        ({"crop": {"streams": ["speech"]}}, ["speech", "text"], "transcript 'text'"),
        ({"crop": {"streams": ["spembs"]}}, ["spembs"], "not treat as a sequence"),
    ],
)
def test_a_bad_collate_conf_is_refused_before_any_batch(conf, names, message):
    with pytest.raises(BatchingError, match=message):
        choose(CommonCollateFn(not_sequence=["spembs"]), conf, names=names)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return support.speech_corpus(tmp_path_factory.mktemp("data"), train=40, valid=6)


def windows(run, corpus, epoch, rank=None):
    """Each utterance's (start, size), found by looking the crop up in its file."""
    found = {}
    for batch in run.batches("train", epoch, rank):
        mixes, sizes = batch.tensors["speech_mix"], batch.tensors["speech_mix_lengths"]
        np.testing.assert_array_equal(mixes, batch.tensors["speech_ref1"])
        assert sizes.tolist() == sorted(sizes, reverse=True)
        for key, mix, size in zip(batch.keys, mixes, sizes, strict=True):
            wave, _ = soundfile.read(corpus.train.folder / f"wav/{key}.wav", dtype="f4")
            assert int(0.3 * len(wave)) <= size <= 0.7 * len(wave)
            found[key] = wave.tobytes().index(mix[:size].tobytes()) // 4, size
    return found


@pytest.mark.training
@pytest.mark.parametrize(
    "route",
    [{}, {"batch_type": "numel", "num_workers": 1}, {"iterator_type": "stream"}],
    ids=["budget", "stock type", "stream"],
)
def test_enhancement_trains_on_new_crops_and_resumes_with_the_same(
    corpus, tmp_path, route
):
    config = CROPPING | route
    run = support.train("enh", corpus, tmp_path / "whole", config)
    first, second = windows(run, corpus, 1), windows(run, corpus, 2)
    assert sorted(first) == sorted(second) == corpus.train.keys
    assert not first.items() & second.items()
    for batch in run.batches("valid"):
        whole = [corpus.valid.samples[key] for key in batch.keys]
        assert batch.tensors["speech_mix_lengths"].tolist() == whole

    support.train("enh", corpus, tmp_path / "broken", config | {"max_epoch": 1})
    resumed = support.train(
        "enh", corpus, tmp_path / "broken", config | {"resume": True}
    )
    assert not resumed.batches("train", 1)
    assert windows(resumed, corpus, 2) == second


@pytest.mark.training
def test_two_ranks_crop_equal_lengths_differently(tmp_path):
    corpus = support.speech_corpus(tmp_path / "data", 16, 2, samples=(2000, 2001))
    config = CROPPING | {"max_epoch": 1}
    run = support.train("enh", corpus, tmp_path / "exp", config, ranks=2)
    zero, one = (set(windows(run, corpus, 1, rank).values()) for rank in (0, 1))
    assert len(zero) == len(one) == 8 and not zero & one


@pytest.mark.training
def test_recognition_refuses_to_crop_its_speech(corpus, tmp_path):
    config = {"batch_type": "budget", "collate_conf": {"crop": {"streams": ["speech"]}}}
    run = support.train("asr", corpus, tmp_path / "exp", config, check=False)
    assert not run.ok and not run.received
    assert "holds the transcript 'text'" in run.log
