import pytest

import support
from integration.test_ranks import lightning_train

pytestmark = pytest.mark.training


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"valid_batch_type": "numel"}, "batches of valid_batch_type 'numel'"),
        ({"valid_batch_type": "bucket"}, "batches of valid_batch_type 'bucket'"),
        ({"batch_type": "bucket"}, "batches of batch_type 'bucket'"),
        ({"iterator_type": "stream"}, "iterator_type 'stream'"),
        ({"valid_batch_bins": 1000}, "Remove valid_batch_bins"),
        ({"batch_conf": {"cost": {"per_item": 1}}}, "Remove batch_conf.cost"),
        ({"batch_conf": {"per_gpu": False}}, "Remove batch_conf.per_gpu"),
        ({"valid_batch_conf": {"max_memory": 9}}, "holds for validation too"),
        ({"use_deepspeed": True}, "with use_deepspeed: true"),
        ({"sharded_ddp": True}, "with sharded_ddp: true"),
        ({"batch_conf": {"max_memory": "30G"}}, "no amount of memory"),
        ({"batch_conf": {"max_memory": "9TiB"}}, "the device has only"),
        ({"batch_conf": {"oversise": "drop"}}, "Did you mean 'oversize'"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_batch(train, config, reason):
    run = train("4MiB", config, check=False, prepare=None)
    assert not run.ok
    assert reason in run.log
    assert not run.received


def test_a_limit_too_small_for_the_model_gives_the_bytes_needed(train):
    run = train("100KiB", check=False, prepare=None)
    assert "max_memory is 100.00 KiB, but an update of the model (weights" in run.log
    assert "Raise max_memory to" in run.log


def test_a_trainer_with_a_loop_of_its_own_is_refused(tmp_path):
    conf = ["--batch_type", "budget", "--batch_conf", "max_memory=1GiB"]
    argv = ["--output_dir", tmp_path, "--use_preprocessor", "false", *conf]
    finished = support.run_module("espnet2.bin.spk_train", argv)
    assert "cannot rehearse the steps of SpkTrainer" in finished.log


def test_lightning_train_is_refused(speech, tmp_path):
    config = {"batch_type": "budget", "batch_conf": {"max_memory": "4MiB"}}
    run = lightning_train(speech, tmp_path, config, ranks=1, check=False)
    assert "needs the model and its optimisers" in run.log
    assert not run.received
