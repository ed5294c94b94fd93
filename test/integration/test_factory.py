"""Resume, epochs of a set length, split corpora and gradient accumulation."""

import signal

import pytest

import support
from espnet_batching import BudgetBatchSampler
from support.checks import assert_kept_promises, assert_refused, assert_same_weights

pytestmark = pytest.mark.training

CAP = 24000
BUDGET = {"batch_type": "budget", "batch_bins": CAP}


def planned(*shape_files):
    return BudgetBatchSampler(CAP, [str(path) for path in shape_files])


@pytest.mark.parametrize(
    "config, ranks",
    [({}, 1), ({"accum_grad": 5}, 2), ({"num_iters_per_epoch": 11}, 1)],
    ids=["plain", "accum_grad on two ranks", "num_iters_per_epoch"],
)
def test_a_run_killed_in_epoch_3_resumes_unchanged(config, ranks, corpus, tmp_path):
    config = {**BUDGET, **config, "max_epoch": 4, "resume": True, "seed": 7}

    def train(name, **kwargs):
        return support.train(
            "asr", corpus, tmp_path / name, config, ranks=ranks, **kwargs
        )

    whole = train("whole")
    killed = train("broken", kill_at=(3, 4), check=False)
    resumed = train("broken")
    assert -signal.SIGKILL in killed.returncodes
    assert killed.keys("train", 3, rank=0) == whole.keys("train", 3, rank=0)[:3]
    assert {batch.epoch for batch in resumed.received} == {3, 4}
    for epoch in (3, 4):
        assert resumed.keys("train", epoch) == whole.keys("train", epoch)
    assert_same_weights(*(run.output_dir / "4epoch.pth" for run in (whole, resumed)))


@pytest.mark.parametrize("share", [0.7, 1, 1.6])
def test_epochs_of_a_set_length_walk_through_whole_passes(share, corpus, tmp_path):
    folder = corpus.train.folder
    sampler = planned(folder / "speech_shape", folder / "text_shape")
    steps = int(share * len(sampler))
    config = {**BUDGET, "num_iters_per_epoch": steps, "max_epoch": 3}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    assert [len(run.keys("train", epoch)) for epoch in (1, 2, 3)] == [steps] * 3
    passes = [keys for seed in range(5) for keys in sampler.generate(seed)]
    assert run.keys() == passes[: 3 * steps]
    assert "longer than planned" not in run.log


@pytest.mark.parametrize("config", [BUDGET, {"batch_type": "bucket", "batch_size": 10}])
def test_an_epoch_is_a_whole_number_of_updates(config, corpus, tmp_path):
    run = support.train("asr", corpus, tmp_path / "exp", {**config, "accum_grad": 11})
    assert len(run.keys("train", 1)) == 22
    assert run.utterances("train", 1) == corpus.train.keys


def test_an_epoch_cut_short_of_an_update_is_warned_of(corpus, tmp_path):
    config = {**BUDGET, "accum_grad": 2, "num_iters_per_epoch": 3, "max_epoch": 1}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    assert "3 steps, no multiple of accum_grad 2" in run.log


def split_in_two(corpus, folder, *more):
    names = ["wav.scp", "text", "speech_shape", "text_shape", *more]
    argv = ["--num_splits", 2, "--output_dir", folder, "--scps"]
    argv += [corpus.train.folder / name for name in names]
    assert support.run_module("espnet2.bin.split_scps", argv).returncode == 0
    return {
        "multiple_iterator": True,
        "train_shape_file": [f"{folder}/speech_shape", f"{folder}/text_shape"],
        "train_data_path_and_name_and_type": [
            [f"{folder}/wav.scp", "speech", "sound"],
            [f"{folder}/text", "text", "text"],
        ],
    }


def test_each_split_comes_in_the_order_that_the_sampler_gave(corpus, tmp_path):
    config = {**BUDGET, **split_in_two(corpus, tmp_path)}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP)
    samplers = [
        planned(tmp_path / "speech_shape" / name, tmp_path / "text_shape" / name)
        for name in ("split.0", "split.1")
    ]
    for epoch in (1, 2):
        first, second = (list(sampler.generate(epoch)) for sampler in samplers)
        assert run.keys("train", epoch) in (first + second, second + first)


@pytest.mark.parametrize("name", ["split.0", "split.1"])
def test_an_oversize_utterance_in_any_split_stops_the_start(name, corpus, tmp_path):
    config = {**BUDGET, **split_in_two(corpus, tmp_path)}
    shapes = tmp_path / "speech_shape" / name
    shapes.write_text(shapes.read_text().rstrip() + "00\n")
    run = support.train("asr", corpus, tmp_path / "exp", config, check=False)
    assert_refused(run, f"{name}:60:", "oversize")


def test_splits_keep_their_categories_on_two_ranks(tmp_path):
    corpus = support.speech_corpus(tmp_path, 120, 24, channels=(1, 1, 2))
    config = {**BUDGET, "batch_bins": 2 * CAP}
    config |= split_in_two(corpus, tmp_path / "splits", "utt2category")
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=2)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, CAP, ranks=2)
