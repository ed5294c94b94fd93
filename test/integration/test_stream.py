import shutil

import pytest
from espnet2.tasks.asr import ASRTask
from espnet2.train.distributed_utils import DistributedOption

import support
from espnet_batching.errors import BatchingError

CAP = 24_000
STREAM = {
    "iterator_type": "stream",
    "batch_bins": CAP,
    "batch_conf": {"buffer_size": 25},
}
SLOWED = {
    "preprocessor_conf": {
        "fs": 8000,
        "data_aug_effects": [[1.0, "speed_perturb", {"factor": 0.8}]],
        "data_aug_prob": 0.5,
    }
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Its shape files are bare key lists."""
    corpus = support.speech_corpus(tmp_path_factory.mktemp("data"), train=61, valid=9)
    for split in (corpus.train, corpus.valid):
        (split.folder / "speech_shape").write_text("\n".join(split.keys))
        shutil.copy(split.folder / "speech_shape", split.folder / "text_shape")
    return corpus


def elements(batch):
    return batch.tensors["speech"].size + batch.tensors["text"].size


def lengths(run, epoch):
    return [b.tensors["speech_lengths"].tolist() for b in run.batches("train", epoch)]


@pytest.mark.training
def test_one_rank_keeps_the_cap_on_slowed_speech_and_resumes_alike(corpus, tmp_path):
    config = STREAM | SLOWED
    run = support.train("asr", corpus, tmp_path / "whole", config)
    assert max(map(elements, run.received)) <= CAP
    assert sum(map(sum, lengths(run, 1))) > 1.05 * sum(corpus.train.samples.values())
    for epoch in (1, 2):
        assert run.utterances("train", epoch) == corpus.train.keys
        assert run.utterances("valid", epoch) == corpus.valid.keys
        assert all(row == sorted(row, reverse=True) for row in lengths(run, epoch))
    assert set(run.keys("train", 1)) != set(run.keys("train", 2))
    assert run.keys("valid", 1) == run.keys("valid", 2)

    support.train("asr", corpus, tmp_path / "broken", config | {"max_epoch": 1})
    later = config | {"resume": True, "num_workers": 1}
    resumed = support.train("asr", corpus, tmp_path / "broken", later)
    assert resumed.keys("train") == run.keys("train", 2)
    assert lengths(resumed, 2) == lengths(run, 2)


@pytest.mark.training
@pytest.mark.parametrize(
    "more",
    [{"accum_grad": 4}, {"batch_conf": {}, "num_workers": 1, "max_epoch": 1}],
    ids=["small buffers", "workers"],
)
def test_two_ranks_take_equal_steps_and_lose_nothing(corpus, tmp_path, more):
    config = STREAM | SLOWED | {"batch_conf": {"buffer_size": 12}} | more
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=2)
    assert max(map(elements, run.received)) <= CAP // 2
    for epoch in range(1, config.get("max_epoch", 2) + 1):
        for phase, split in (("train", corpus.train), ("valid", corpus.valid)):
            assert run.utterances(phase, epoch) == split.keys
            assert len(run.keys(phase, epoch, 0)) == len(run.keys(phase, epoch, 1))
        assert run.utterances("train", epoch, 0) == run.utterances("train", 1, 0)


@pytest.mark.training
def test_ranks_that_cannot_be_filled_evenly_repeat_one_utterance(tmp_path):
    corpus = support.speech_corpus(tmp_path / "data", train=5, valid=1)
    config = STREAM | {"max_batch_size": 2, "max_epoch": 1}
    run = support.train("asr", corpus, tmp_path / "exp", config, ranks=2)
    seen = run.utterances("train")
    [twice] = {key for key in seen if seen.count(key) == 2}
    assert sorted(set(seen)) == corpus.train.keys and len(seen) == 6
    assert run.utterances("valid") == corpus.valid.keys * 2
    assert f"Repeating {twice!r}" in run.log
    assert "Repeating 'valid0000'" in run.log


def factory(corpus, folder, config, mode="train"):
    argv = support.arguments("asr", corpus, folder / "exp", STREAM | config)
    args = ASRTask.get_parser().parse_args(argv)
    return ASRTask.build_iter_factory(args, DistributedOption(), mode)


def test_attention_plots_get_single_utterances(corpus, tmp_path):
    plots = factory(corpus, tmp_path, {"num_att_plot": 2}, "plot_att")
    assert [len(keys) for keys, _ in plots.build_iter(1)] == [1, 1]


def test_the_log_gives_the_figures_of_the_first_buffer(corpus, tmp_path, caplog):
    caplog.set_level("INFO")
    stream = factory(corpus, tmp_path, {"batch_conf": {"buffer_size": 61}})
    padded = [b["speech"].numel() + b["text"].numel() for _, b in stream.build_iter(1)]
    figures = f"{len(padded)} steps; fullest batch {max(padded) / CAP:.1%} of the cap"
    assert f"61 utterances in {figures}" in caplog.text


def test_no_batch_mixes_categories(tmp_path):
    corpus = support.speech_corpus(tmp_path / "data", train=30, valid=1)
    category = {key: i % 3 for i, key in enumerate(corpus.train.keys)}
    corpus.train.write("utt2category", category)
    batches = [keys for keys, _ in factory(corpus, tmp_path, {}).build_iter(1)]
    assert max(map(len, batches)) > 1
    assert all(len({category[key] for key in keys}) == 1 for keys in batches)


def test_the_order_and_form_of_the_key_list_play_no_part(corpus, tmp_path):
    saved = tmp_path / "keys"
    saved.write_bytes(("\ufeff" + "\t\r\n\r\n".join(corpus.train.keys[::-1])).encode())
    clean, other = (
        [keys for keys, _ in factory(corpus, tmp_path, config).build_iter(1)]
        for config in ({}, {"train_shape_file": [str(saved)]})
    )
    assert clean == other


def test_validation_inherits_the_cap_and_takes_its_own_options(
    corpus, tmp_path, caplog
):
    config = {"batch_bins": 100, "valid_batch_conf": {"oversize": "keep"}}
    valid = factory(corpus, tmp_path, config, "valid")
    assert [len(keys) for keys, _ in valid.build_iter(1)] == [1] * 9
    assert all(repr(key) in caplog.text for key in corpus.valid.keys)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"batch_type": "sorted"}, "batch_type 'sorted' does not"),
        ({"num_iters_per_epoch": 5}, "num_iters_per_epoch is 5"),
        ({"drop_last_iter": True}, "Remove drop_last_iter"),
        ({"shuffle_within_batch": True}, "Remove shuffle_within_batch"),
        ({"batch_conf": {"max_memory": "1GiB"}}, "no option 'max_memory'"),
        ({"batch_conf": {"buffer_size": 1}}, "buffer_size must be at least 2"),
        ({"batch_bins": 3000}, r"Utterance 'train\d+' has [34],\d+ bins after"),
    ],
)
def test_what_a_stream_cannot_honour_is_refused(corpus, tmp_path, config, message):
    with pytest.raises(BatchingError, match=message):
        list(factory(corpus, tmp_path, config).build_iter(1))
