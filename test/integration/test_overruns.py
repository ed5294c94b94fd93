"""Audio that comes out longer than its shape file says."""

import pytest

import support

pytestmark = pytest.mark.training

CAP = 24000
BUDGET = {"batch_type": "budget", "batch_bins": CAP}


def test_the_cap_holds_on_audio_that_two_effects_stretch(corpus, tmp_path):
    speeds = [[1, "speed_perturb", {"factor": factor}] for factor in (0.8, 1.25)]
    augmentation = {
        "fs": 8000,
        "data_aug_prob": 1.0,
        "data_aug_num": [2, 2],
        "data_aug_effects": [[1, speeds], [1, "time_stretch", {"factor": 0.9}]],
    }
    config = {**BUDGET, "preprocessor_conf": augmentation}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    stretches = [
        length / corpus.train.samples[key]
        for batch in run.batches()
        for key, length in zip(batch.keys, batch.tensors["speech_lengths"], strict=True)
    ]
    for batch in run.batches():
        lengths = batch.tensors["speech_lengths"].tolist()
        assert lengths == sorted(lengths, reverse=True)
    assert max(stretches) == pytest.approx(1 / (0.8 * 0.9), abs=0.01)
    assert (
        0.8 * CAP < max(batch.bins("speech", "text") for batch in run.batches()) <= CAP
    )
    assert "longer than planned" not in run.log


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_utterance_longer_than_its_shape_is_reported_once(ranks, tmp_path):
    corpus = support.speech_corpus(tmp_path, 40, 6)
    samples = corpus.train.samples
    stale = corpus.train.keys[::5]
    corpus.train.write(
        "speech_shape", {k: n - (k in stale) for k, n in samples.items()}
    )
    config = {**BUDGET, "num_workers": 1, "num_iters_per_epoch": 8}
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=ranks)
    reports = [line for line in run.log.splitlines() if "longer than planned" in line]
    assert len(reports) == len(stale)
    for key in stale:
        (line,) = (line for line in reports if f"'{key}'" in line)
        assert f"speech_shape:{corpus.train.keys.index(key) + 1}:" in line
        assert f"{samples[key]:,}" in line and f"{samples[key] - 1:,}" in line
    assert all("longer than planned" in log for log in run.logs)


def test_a_wholly_stale_file_does_not_flood_the_log(tmp_path):
    corpus = support.speech_corpus(tmp_path, 40, 6)
    samples = corpus.train.samples
    corpus.train.write("speech_shape", {key: n - 9 for key, n in samples.items()})
    run = support.train("asr", corpus, tmp_path / "exp", BUDGET)
    assert run.log.count("' is longer than planned") == 20
    assert run.log.count("20 more utterances were longer than planned") == 2
