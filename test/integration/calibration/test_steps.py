"""Real trainings under `max_memory`, judged by a count that is not its own."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import support
from support.step_peaks import peaks_of
from support.tasks import Task

pytestmark = pytest.mark.training

MIB = 2**20
BLOCKS = {"num_blocks": 3, "attention_heads": 2, "linear_units": 128}
CONFORMER = {
    "encoder": "conformer",
    "encoder_conf": {"output_size": 16, "rel_pos_type": "latest", **BLOCKS},
}
RNN = {
    # Packed layers skip padding, and so few utterances have much of it once mixed.
    "batch_conf": {"max_repeat": 1},
    "frontend_conf": {"fs": 8000, "n_mels": 8, "n_fft": 256, "hop_length": 256},
    "encoder_conf": {"num_layers": 1, "hidden_size": 128, "output_size": 32},
    "decoder": "rnn",
    "decoder_conf": {"hidden_size": 16, "att_conf": {"adim": 16, "aconv_filts": 3}},
}
TRANSDUCER = {"joint_network_conf": {"joint_space_size": 32}}
TTS = {"tts_conf": {**support.TASKS["tts"].config["tts_conf"], "reduction_factor": 12}}
_CONVS = {"channels": 4, "max_downsample_channels": 8}
VITS = {
    "tts": "vits",
    "feats_extract": "linear_spectrogram",
    "feats_extract_conf": {"n_fft": 128, "hop_length": 64},
    "tts_conf": {
        "generator_params": {
            "hidden_channels": 8,
            "segment_size": 8,
            "text_encoder_blocks": 1,
            "decoder_channels": 8,
            "decoder_upsample_scales": [8, 8],
            "decoder_upsample_kernel_sizes": [16, 16],
            "decoder_resblock_kernel_sizes": [3],
            "decoder_resblock_dilations": [[1]],
            "posterior_encoder_layers": 2,
            "flow_flows": 1,
            "flow_layers": 1,
            "stochastic_duration_predictor_flows": 1,
            "stochastic_duration_predictor_dds_conv_layers": 1,
        },
        "discriminator_type": "hifigan_period_discriminator",
        "discriminator_params": _CONVS,
        "mel_loss_params": {"fs": 8000, "n_fft": 128, "hop_length": 64, "n_mels": 8},
    },
    "optim2": "adam",
}


def assert_full_and_safe(run, limit, median=0.85):
    for phase in ("before", "train", "valid"):
        assert 0 < peaks_of(run, phase).max() <= limit, phase
    assert np.median(peaks_of(run, "train")) >= median * limit
    assert "cannot describe" not in run.log


@pytest.mark.parametrize(
    ("task", "config", "limit"),
    [
        pytest.param("asr", CONFORMER, 16 * MIB, id="conformer"),
        pytest.param("asr", RNN, 10 * MIB, id="rnn"),
        pytest.param("asr_transducer", TRANSDUCER, 8 * MIB, id="transducer"),
        pytest.param("tts", TTS, 4 * MIB, id="tacotron2"),
    ],
)
def test_no_step_is_over_the_limit_and_the_median_step_is_near_it(
    train, speech, task, config, limit
):
    run = train(limit, config, task)
    assert_full_and_safe(run, limit)
    assert run.utterances("train") == speech.train.keys
    assert re.search(r"fixed \+ batch size x \(.*speech.*predicted peak", run.log)
    seen = float(re.search(r"first epoch peaked at .*? \(([\d.]+)%", run.log)[1])
    assert seen == pytest.approx(100 * peaks_of(run, "train").max() / limit, abs=8)


def test_both_turns_of_a_gan_count(train, monkeypatch):
    tts = support.TASKS["tts"]
    monkeypatch.setitem(support.TASKS, "gan_tts", Task(tts.streams, tts.config))
    assert_full_and_safe(train(16 * MIB, VITS, "gan_tts"), 16 * MIB, median=0.75)


@pytest.mark.parametrize("views", [True, False])
def test_two_ranks_count_buckets_and_accumulated_gradients(train, speech, views):
    config = {"accum_grad": 2, "gradient_as_bucket_view": views, **RNN}
    run = train(8 * MIB, config, ranks=2)
    assert_full_and_safe(run, 8 * MIB, median=0.7)
    assert "DDP buckets" in run.log
    assert run.utterances("train") == speech.train.keys
    assert len(run.keys(rank=0)) == len(run.keys(rank=1))


def test_layers_that_are_dropped_at_random_are_planned_for(train):
    encoder = {**CONFORMER["encoder_conf"], "stochastic_depth_rate": 0.4}
    config = {**CONFORMER, "encoder_conf": encoder}
    peaks = peaks_of(train(12 * MIB, config), "train") / (12 * MIB)
    assert peaks.min() < 0.7 < 0.85 < peaks.max() <= 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("amp", [False, True])
def test_a_training_on_a_gpu_stays_under_the_limit(tmp_path, amp):
    corpus = support.speech_corpus(tmp_path, 2000, 50, samples=(8000, 64000))
    config = {**CONFORMER, "batch_type": "budget", "use_amp": amp, "ngpu": 1}
    config |= {"batch_conf": {"max_memory": "1GiB"}, "max_epoch": 1}
    argv = support.arguments("asr", corpus, tmp_path / "exp", config)
    command = [sys.executable, "-m", "espnet2.bin.asr_train", *argv]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    found = re.search(r"peaked at .*? \(([\d.]+)%.*median step at ([\d.]+)%", log)
    assert 85 <= float(found[2]) <= float(found[1]) <= 100
