import shutil

import pytest
import torch

from espnet_batching.integration.calibration import FILE_NAME

pytestmark = pytest.mark.training

RANDOM = {
    "max_epoch": 2,
    "specaug": "specaug",
    "specaug_conf": {"freq_mask_width_range": 2, "time_mask_width_range": 3},
    "encoder": "conformer",  # It has batch statistics.
    "encoder_conf": {
        "output_size": 8,
        "num_blocks": 1,
        "linear_units": 8,
        "attention_heads": 1,
    },
    "optim": "adamw",
    "scheduler": "warmuplr",
}


def assert_same_checkpoint(*runs):
    paths = [run.output_dir / "checkpoint.pth" for run in runs]
    first, second = (torch.load(path, weights_only=False) for path in paths)
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)
    states = [saved["optimizers"][0]["state"] for saved in (first, second)]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_measuring_reading_and_resuming_end_with_the_same_weights(train, tmp_path):
    measured = train("8MiB", RANDOM, prepare=None)
    assert measured.batches("other")

    (tmp_path / "read").mkdir()
    shutil.copy(measured.output_dir / FILE_NAME, tmp_path / "read")
    read = train("8 mib", RANDOM, name="read", prepare=None)
    assert not read.batches("other")
    assert_same_checkpoint(measured, read)

    options = {"name": "resumed", "prepare": None}
    assert not train("8MiB", RANDOM, kill_at=(2, 2), check=False, **options).ok
    resumed = train("8MiB", {**RANDOM, "resume": True}, **options)
    assert "Reusing the memory calibration" in resumed.log
    assert resumed.keys("train") == measured.keys("train", epoch=2)
    assert_same_checkpoint(measured, resumed)


def test_a_change_that_affects_memory_is_named_and_no_other(train):
    train("4MiB", prepare=None)
    assert "Reusing" in train("4MiB", {"seed": 5, "grad_clip": 1}, prepare=None).log
    config = {"train_dtype": "float64", "model_conf": {"ctc_weight": 0.2}}
    log = train("4MiB", config, prepare=None).log
    assert "Measuring memory again" in log
    assert "precision (" in log
    assert "model and preprocessing options (" in log


def test_two_ranks_reuse_one_file_and_both_name_it_when_it_is_damaged(train):
    first, second = (train("4MiB", ranks=2, prepare=None) for _ in range(2))
    assert not second.batches("other")
    assert second.keys() == first.keys()
    path = first.output_dir / FILE_NAME
    path.write_text("{")
    run = train("4MiB", ranks=2, prepare=None, check=False)
    assert all(f"{path} is damaged" in log for log in run.logs)


def test_collecting_statistics_measures_nothing(train):
    run = train("4MiB", {"collect_stats": True}, prepare=None)
    assert (run.output_dir / "train" / "speech_shape").exists()
    assert not (run.output_dir / FILE_NAME).exists()
