"""Small ESPnet models, and corpora of noise with the lengths of real ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

_BLOCKS = {"attention_heads": 4, "linear_units": 256}
_CONFORMER = {
    "output_size": 64,
    "num_blocks": 4,
    "macaron_style": True,
    "use_cnn_module": True,
    "cnn_module_kernel": 15,
    "rel_pos_type": "latest",
    **_BLOCKS,
}
_ASR = {
    "frontend_conf": {"hop_length": 160},
    "specaug": "specaug",
    "specaug_conf": {"time_mask_width_ratio_range": [0, 0.05]},
}
_LOCATION = {"adim": 64, "aconv_chans": 4, "aconv_filts": 10}
_NO_ERROR_RATES = {"report_cer": False, "report_wer": False}


@dataclass(frozen=True)
class Model:
    task: str
    config: dict[str, Any]


MODELS = {
    "Conformer": Model(
        "asr",
        {
            **_ASR,
            "encoder": "conformer",
            "encoder_conf": _CONFORMER,
            "decoder": "transformer",
            "decoder_conf": {"num_blocks": 2, **_BLOCKS},
            "model_conf": {"ctc_weight": 0.3, **_NO_ERROR_RATES},
        },
    ),
    "RNN": Model(
        "asr",
        {
            **_ASR,
            "frontend_conf": {"hop_length": 400},
            "encoder": "rnn",
            "encoder_conf": {"num_layers": 2, "hidden_size": 64, "output_size": 64},
            "decoder": "rnn",
            "decoder_conf": {"hidden_size": 64, "att_conf": _LOCATION},
            "model_conf": {"ctc_weight": 0.3, **_NO_ERROR_RATES},
        },
    ),
    "Transducer": Model(
        "asr_transducer",
        {
            **_ASR,
            "encoder_conf": {
                "input_conf": {"conv_size": 16, "subsampling_factor": 4},
                "body_conf": [
                    {
                        "block_type": "conformer",
                        "hidden_size": 64,
                        "linear_size": 128,
                        "heads": 2,
                        "conv_mod_kernel_size": 15,
                        "num_blocks": 2,
                    }
                ],
            },
            "decoder_conf": {"embed_size": 32, "hidden_size": 64},
            "joint_network_conf": {"joint_space_size": 32},
        },
    ),
    "Tacotron 2": Model(
        "tts",
        {
            "feats_extract": None,
            "odim": 80,
            "normalize": None,
            "tts": "tacotron2",
            "tts_conf": {
                **dict.fromkeys(("embed_dim", "eunits", "econv_chans"), 64),
                **dict.fromkeys(("dunits", "prenet_units", "postnet_chans"), 64),
                "adim": 32,
                "aconv_chans": 8,
                "reduction_factor": 3,
            },
        },
    ),
}
_TRAINER = {
    "token_type": "word",
    "optim": "adam",
    "batch_type": "budget",
    "num_workers": 0,
    "num_att_plot": 0,
    "use_tensorboard": False,
    "use_matplotlib": False,
}


def training_arguments(
    model: Model, corpus: Path, every: int, limit: str, folder: Path
) -> list[str]:
    """Lay out every `every`-th utterance of a corpus's shape files for training."""
    speech, text = (
        dict(map(str.split, (corpus / name).read_text().splitlines()))
        for name in ("speech_shape", "text_shape")
    )
    vocabulary = int(next(iter(text.values())).split(",")[1])
    words = np.array([f"w{index}" for index in range(vocabulary - 3)])
    tokens = folder / "tokens.txt"
    tokens.write_text("\n".join(["<blank>", "<unk>", *words, "<sos/eos>", ""]))
    config = {**_TRAINER, **model.config, "batch_conf": {"max_memory": limit}}
    (folder / "train.yaml").write_text(yaml.safe_dump(config))
    argv = ["--config", folder / "train.yaml", "--token_list", tokens]
    argv += ["--output_dir", folder / "exp"]
    random, keys = np.random.default_rng(0), list(speech)[::every]
    for mode, chosen in (("train", keys), ("valid", keys[::20])):
        split = folder / mode
        split.mkdir()
        lengths = {key: int(text[key].split(",")[0]) for key in chosen}
        said = {k: " ".join(random.choice(words, n)) for k, n in lengths.items()}
        for name, rows in (
            ("speech_shape", speech),
            ("text_shape", text),
            ("text", said),
        ):
            (split / name).write_text("".join(f"{k} {rows[k]}\n" for k in chosen))
        data = {"speech": "speech_shape,speech,rand_float", "text": "text,text,text"}
        for name in sorted(data, reverse=model.task == "tts"):
            argv += [f"--{mode}_data_path_and_name_and_type", split / data[name]]
            argv += [f"--{mode}_shape_file", split / f"{name}_shape"]
    return list(map(str, argv))
