import re

import numpy as np
import pytest
from espnet2.tasks.asr import ASRTask
from espnet2.train.distributed_utils import DistributedOption

import support
from espnet_batching.integration import factory
from espnet_batching.integration.calibration.data import Part
from espnet_batching.planning.cost import Cost
from integration.test_factory import split_in_two
from support.step_peaks import peaks_of

pytestmark = pytest.mark.training

LIMIT = 4 * 2**20
DEEP = {"output_size": 8, "num_blocks": 3, "attention_heads": 1, "linear_units": 512}


def assert_under_limit(run, reaching=0.7):
    assert reaching * LIMIT < peaks_of(run, "train").max() <= LIMIT
    assert peaks_of(run, "valid").max() <= LIMIT


def with_one_long_utterance(folder, split, samples):
    corpus = support.speech_corpus(folder / "data", 60, 12, samples=(2000, 12000))
    long = support.speech_corpus(folder / "long", 1, 1, samples=(samples, samples + 1))
    for name in ("wav.scp", "text", "speech_shape", "text_shape"):
        value = (long.train.folder / name).read_text().split(" ", 1)[1]
        with (getattr(corpus, split).folder / name).open("a") as file:
            file.write(f"long {value}")
    return corpus


def test_all_splits_share_one_calibration(train, speech, tmp_path):
    run = train(LIMIT, {**split_in_two(speech, tmp_path / "splits"), "max_epoch": 2})
    assert_under_limit(run)
    assert run.log.count("Measured memory") == 1
    assert run.utterances("train", epoch=2) == speech.train.keys


def test_the_category_with_most_channels_fits(train, tmp_path):
    shape = {"samples": (2000, 9000), "channels": (1, 1, 1, 3)}
    corpus = support.speech_corpus(tmp_path / "data", 100, 12, **shape)
    assert_under_limit(train(LIMIT, corpus=corpus))


def test_audio_that_is_stretched_only_now_and_then_fits(train):
    effects = [[1, "speed_perturb", {"factor": 0.8}]]
    rarely = {"fs": 8000, "data_aug_prob": 0.1, "data_aug_effects": effects}
    assert_under_limit(train(LIMIT, {"preprocessor_conf": rarely}))


def test_batch_sizes_stay_global_on_two_ranks(train):
    run = train(LIMIT, {"min_batch_size": 4, "max_batch_size": 12}, ranks=2)
    sizes = [len(keys) for keys in run.keys("train")]
    assert 2 <= min(sizes) <= max(sizes) == 6


def test_an_utterance_too_long_is_named_with_a_limit_that_trains(train, tmp_path):
    corpus = with_one_long_utterance(tmp_path, "train", 30_000)
    run = train("768KiB", corpus=corpus, check=False)
    assert "a step on utterance 'long' (" in run.log
    assert "speech_shape:61" in run.log
    assert not run.batches()
    assert all("long" not in batch.keys for batch in run.batches("other"))
    enough = int(re.search(r"Raise max_memory to (\d+)", run.log)[1])
    run = train(enough, corpus=corpus)
    assert "long" in run.utterances()
    assert peaks_of(run, "train").max() <= enough


@pytest.mark.parametrize(
    "conf", [{"oversize": "drop"}, {"max_length": {"speech": 20_000}}]
)
def test_an_utterance_that_is_left_out_is_never_probed(train, tmp_path, conf):
    corpus = with_one_long_utterance(tmp_path, "train", 400_000)
    run = train(LIMIT, {"batch_conf": conf}, corpus=corpus)
    assert_under_limit(run)
    assert all("long" not in batch.keys for batch in run.received)


def test_validation_keeps_an_utterance_that_fits_without_gradients(train, tmp_path):
    corpus = with_one_long_utterance(tmp_path, "valid", 36_000)
    wide = {"encoder": "conformer", "encoder_conf": DEEP}
    run = train(LIMIT, wide, corpus=corpus)
    assert_under_limit(run)
    assert "[valid] 1 utterance is over the cap" in run.log
    assert ("long",) in run.keys("valid")


def test_a_validation_utterance_that_cannot_fit_is_named_at_once(train, tmp_path):
    corpus = with_one_long_utterance(tmp_path, "valid", 250_000)
    run = train(LIMIT, corpus=corpus, check=False)
    assert "validating on utterance 'long'" in run.log
    assert "valid_batch_conf.max_length" in run.log
    assert not run.batches()


def test_the_probes_come_from_all_ranks_and_hold_all_their_tokens(
    speech, tmp_path, monkeypatch
):
    config = {"batch_type": "budget", "batch_conf": {"max_memory": LIMIT}}
    argv = support.arguments("asr", speech, tmp_path / "exp", config)
    args = ASRTask.get_parser().parse_args(argv)
    options = ASRTask.build_iter_options(args, DistributedOption(), "train")
    whole = options.preprocess_fn
    options.preprocess_fn = lambda *given: whole(*given) | {"text": np.array([1])}
    monkeypatch.setattr(factory, "ranks", lambda _: {"world_size": 4, "rank": 0})

    corpus = Part(ASRTask, args, options).corpus()
    assert sorted(corpus.plan(Cost((1, 0), (0, 0)), 50_000).rows) == list(range(160))
    row = corpus.lengths[1].argmax()
    batch = corpus.make_batch(np.array([row]))
    assert batch["text_lengths"].item() == corpus.lengths[1, row] > 1
