"""Real gloo ranks, under each of ESPnet's launchers."""

import pytest

import support
from support import routes
from support.checks import assert_kept_promises, assert_refused
from support.processes import as_main
from support.training import rendezvous_arguments

pytestmark = pytest.mark.training

CAP = 16000
BUDGET = {"batch_type": "budget", "batch_bins": 2 * CAP}


def test_ranks_launched_one_by_one_share_an_odd_corpus(tmp_path):
    corpus = support.speech_corpus(tmp_path, 121, 23)
    run = support.train("asr", corpus, tmp_path / "exp", BUDGET, ranks=2)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP, ranks=2)
    own = len(run.utterances("train", 1, rank=0))
    assert f"only loading {own} keys" in run.logs[0]
    (line,) = (line for line in run.logs[0].splitlines() if "[train] budget" in line)
    assert "16,000" in line and "32,000" in line


def test_per_gpu_gives_the_number_to_each_rank(corpus, tmp_path):
    config = {**BUDGET, "batch_bins": CAP, "batch_conf": {"per_gpu": True}}
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=2)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP, ranks=2)
    (line,) = (line for line in run.logs[0].splitlines() if "[train] budget" in line)
    assert "16,000" in line and "32,000" in line


def test_spawned_workers_find_the_plugin(corpus, tmp_path):
    argv = support.arguments("asr", corpus, tmp_path / "exp", BUDGET)
    argv += ["--ngpu", "2", "--multiprocessing_distributed", "true"]
    argv += rendezvous_arguments(tmp_path)
    (tmp_path / "exp").mkdir()
    run = support.Run.of([support.start(routes.spawn_workers, argv)], tmp_path / "exp")
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP, ranks=2)


def test_bucket_splits_its_batch_size_among_the_ranks(corpus, tmp_path):
    config = {"batch_type": "bucket", "batch_size": 8}
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=2)
    assert len(run.keys(rank=0)) == len(run.keys(rank=1))
    assert max(map(len, run.keys())) == 4
    assert run.utterances("train", 2) == corpus.train.keys


def test_a_fast_type_is_sliced_as_the_stock_one_is(corpus, tmp_path):
    ours, theirs = (
        support.train("asr", corpus, tmp_path / name, {"batch_type": name}, ranks=2)
        for name in ("fast_numel", "numel")
    )
    assert [b.keys for b in ours.received] == [b.keys for b in theirs.received]


def lightning_train(corpus, tmp_path, config, ranks, check=True):
    trainer = {"accelerator": "cpu", "devices": ranks, "max_epochs": 2}
    trainer |= {"log_every_n_steps": 100, "num_sanity_val_steps": 0}
    trainer |= {"accumulate_grad_batches": 3}
    config = {**config, "lightning_conf": trainer, "scheduler": "warmuplr"}
    config["use_tensorboard"] = True
    argv = [
        "--task",
        "asr",
        *support.arguments("asr", corpus, tmp_path / "exp", config),
    ]
    return routes.on_lightning_ranks(
        as_main,
        "espnet2.bin.lightning_train",
        argv,
        output_dir=tmp_path / "exp",
        ranks=ranks,
        check=check,
    )


def test_lightning_train_keeps_the_promises(corpus, tmp_path):
    run = lightning_train(corpus, tmp_path, BUDGET, ranks=2)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP, ranks=2)
    assert len(run.keys("train", 1, rank=0)) % 3 == 0
    assert "[train] budget: 120 utterances" in run.logs[0]


def test_lightning_train_streams_every_utterance_in_every_epoch(corpus, tmp_path):
    config = {"iterator_type": "stream", "batch_bins": CAP}
    run = lightning_train(corpus, tmp_path, config, ranks=2)
    for epoch in (1, 2):
        assert run.utterances("train", epoch) == corpus.train.keys
        assert len(run.keys("train", epoch, 0)) == len(run.keys("train", epoch, 1))
    assert set(run.keys("train", 1)) != set(run.keys("train", 2))


def test_lightning_train_refuses_what_the_other_trainers_do(corpus, tmp_path):
    config = {**BUDGET, "shuffle_within_batch": True}
    run = lightning_train(corpus, tmp_path, config, ranks=1, check=False)
    assert_refused(run, "shuffle_within_batch")
