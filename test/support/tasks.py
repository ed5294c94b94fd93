"""The smallest model of each ESPnet task, and the command line that trains it."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import yaml

from support.corpora import RATE

COMMON = {
    "max_epoch": 2,
    "num_workers": 0,
    "num_att_plot": 0,
    "use_tensorboard": False,
    "use_matplotlib": False,
    "optim": "adam",
    "best_model_criterion": [["valid", "loss", "min"]],
    "keep_nbest_models": 1,
    "batch_bins": 24000,
}
_STFT = {"n_fft": 128, "hop_length": 64}
_MELS = {"fs": RATE, "n_mels": 8, **_STFT}
_BLOCK = {"num_blocks": 1, "attention_heads": 1, "linear_units": 8}
_ENCODER = {"output_size": 8, **_BLOCK}


@dataclass(frozen=True)
class Task:
    streams: dict[str, str]  # The model's name for it -> "speech" or "text".
    config: dict
    token_lists: tuple[str, ...] = ("token_list",)


TASKS = {
    "asr": Task(
        {"speech": "speech", "text": "text"},
        {
            "token_type": "char",
            "frontend_conf": _MELS,
            "encoder": "rnn",
            "encoder_conf": {
                "num_layers": 1,
                "hidden_size": 8,
                "output_size": 8,
                "subsample": [1],
            },
            "decoder": "transformer",
            "decoder_conf": _BLOCK,
        },
    ),
    "asr_transducer": Task(
        {"speech": "speech", "text": "text"},
        {
            "token_type": "char",
            "frontend_conf": _MELS,
            "encoder_conf": {
                "body_conf": [
                    {"block_type": "conv1d", "output_size": 8, "kernel_size": 1}
                ],
                "input_conf": {"conv_size": 4, "subsampling_factor": 2},
            },
            "decoder_conf": {"embed_size": 8, "hidden_size": 8},
            "joint_network_conf": {"joint_space_size": 8},
        },
    ),
    "tts": Task(
        {"text": "text", "speech": "speech"},
        {
            "token_type": "char",
            "feats_extract_conf": {**_MELS, "fmin": 0, "fmax": RATE // 2},
            "normalize": None,
            "tts": "tacotron2",
            "tts_conf": {
                **dict.fromkeys(("embed_dim", "eunits", "econv_chans", "adim"), 8),
                **dict.fromkeys(("dunits", "prenet_units", "aconv_chans"), 8),
                **dict.fromkeys(("econv_layers", "dlayers", "prenet_layers"), 1),
                "postnet_layers": 0,
                "reduction_factor": 4,
            },
        },
    ),
    "lm": Task(
        {"text": "text"},
        {"token_type": "char", "lm_conf": {"unit": 8, "nlayers": 1}, "batch_bins": 400},
    ),
    "mt": Task(
        {"src_text": "text", "text": "text"},
        {
            "token_type": "char",
            "src_token_type": "char",
            "frontend_conf": {"embed_dim": 8},
            "encoder": "transformer",
            "encoder_conf": {**_ENCODER, "input_layer": None},
            "decoder": "transformer",
            "decoder_conf": _BLOCK,
            "model_conf": {"report_bleu": False},
            "batch_bins": 800,
        },
        ("token_list", "src_token_list"),
    ),
    "enh": Task(
        {"speech_mix": "speech", "speech_ref1": "speech"},
        {
            "encoder_conf": _STFT,
            "decoder_conf": _STFT,
            "separator_conf": {"num_spk": 1, "layer": 1, "unit": 8},
            "batch_bins": 48000,
        },
        (),
    ),
}
_FILES = {"speech": ("wav.scp", "sound"), "text": ("text", "text")}


def arguments(task, corpus, output_dir, config=None):
    """Write a YAML beside `output_dir`; return the arguments that a recipe would pass.

    `config` adds to the task's tiny model. An option in it replaces the argument of
    the same name, so a test can name its own `train_shape_file`, for instance.
    """
    spec, output_dir = TASKS[task], Path(output_dir)
    config = {**COMMON, **spec.config, **(config or {})}
    path = output_dir.with_name(output_dir.name + ".yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    options = [("config", path), ("output_dir", output_dir)]
    options += [(name, corpus.token_list) for name in spec.token_lists]
    for mode, split in (("train", corpus.train), ("valid", corpus.valid)):
        for name, kind in spec.streams.items():
            file, loader = _FILES[kind]
            shapes = split.folder / f"{name}_shape"
            if not shapes.exists():
                shapes.symlink_to(f"{kind}_shape")
            data = f"{split.folder / file},{name},{loader}"
            options += [(f"{mode}_data_path_and_name_and_type", data)]
            options += [(f"{mode}_shape_file", shapes)]
    options += [("fold_length", 2000) for _ in spec.streams]
    return [
        word
        for name, value in options
        if name not in config
        for word in (f"--{name}", str(value))
    ]


def supply_transducer_loss():
    """Let torchaudio's loss stand in for warp-transducer, which needs compiling."""

    def rnnt_loss(blank=0, reduction="mean", fastemit_lambda=0.0):
        from torchaudio.transforms import RNNTLoss

        return RNNTLoss(blank=blank, reduction=reduction)

    sys.modules["warprnnt_pytorch"] = SimpleNamespace(RNNTLoss=rnnt_loss)
