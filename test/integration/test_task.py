"""One process, through ESPnet's own programs, judged by what the model received."""

import pytest
import yaml

import support
from support import routes
from support.checks import (
    assert_kept_promises,
    assert_refused,
    assert_same_weights,
    mates,
)

pytestmark = pytest.mark.training

CAP = 24000
BUDGET = {"batch_type": "budget", "batch_bins": CAP}


@pytest.fixture(scope="module")
def budget_run(corpus, tmp_path_factory):
    config = {**BUDGET, "num_workers": 1, "batch_conf": {"max_repeat": 0.3}}
    return support.train("asr", corpus, tmp_path_factory.mktemp("run") / "exp", config)


def test_two_epochs_keep_the_promises(budget_run, corpus):
    assert_kept_promises(budget_run, corpus.train.keys, corpus.valid.keys, CAP)
    first, second = (mates(budget_run.keys("train", epoch)) for epoch in (1, 2))
    assert len(first & second) < 0.4 * len(first)
    assert "[train] budget: 120 utterances" in budget_run.log
    assert "[valid] budget: 24 utterances" in budget_run.log
    assert "longer than planned" not in budget_run.log


def test_each_batch_comes_longest_first(budget_run):
    for batch in budget_run.received:
        lengths = batch.tensors["speech_lengths"].tolist()
        assert lengths == sorted(lengths, reverse=True)


@pytest.mark.parametrize(
    "task, cap",
    [("tts", CAP), ("lm", 400), ("mt", 800), ("enh", 48000), ("asr_transducer", CAP)],
)
def test_other_tasks_keep_the_promises(task, cap, corpus, tmp_path):
    config = {"batch_type": "budget", "batch_bins": cap}
    run = support.train(task, corpus, tmp_path / "exp", config)
    streams = support.TASKS[task].streams
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, cap, streams)
    assert (run.output_dir / "2epoch.pth").exists()
    assert "longer than planned" not in run.log


def test_a_transducers_lattice_stays_under_the_cap(corpus, tmp_path):
    cost = {"linear": {"speech": 0, "text": 0}, "product": {"speech*text": 1}}
    config = {**BUDGET, "batch_bins": 80000, "batch_conf": {"cost": cost}}
    run = support.train("asr_transducer", corpus, tmp_path / "exp", config)
    lattices = [b.bins("speech") * b.shapes["text"][1] for b in run.received]
    assert 60000 < max(lattices) <= 80000


@pytest.mark.parametrize("stock", ["numel", "length"])
def test_a_fast_type_trains_to_the_weights_of_the_stock_one(stock, corpus, tmp_path):
    ours, theirs = (
        support.train("asr", corpus, tmp_path / name, {"batch_type": name})
        for name in (f"fast_{stock}", stock)
    )
    assert [b.keys for b in ours.received] == [b.keys for b in theirs.received]
    assert_same_weights(*(run.output_dir / "2epoch.pth" for run in (ours, theirs)))


def test_bucket_drops_remainders_in_training_alone(corpus, tmp_path):
    config = {"batch_type": "bucket", "batch_size": 7, "drop_last_iter": True}
    config["batch_conf"] = {"boundaries": [2000, 3000]}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    assert set(map(len, run.keys())) == {7}
    assert mates(run.keys("train", 1)) != mates(run.keys("train", 2))
    assert run.utterances("valid", 1) == corpus.valid.keys


def test_validation_has_its_own_type_and_options(corpus, tmp_path):
    config = {"batch_type": "numel", "valid_batch_type": "budget", "max_epoch": 1}
    args = ["--valid_batch_bins", "8e3", "--valid_batch_conf", "max_length.speech=3000"]
    run = support.train("asr", corpus, tmp_path / "exp", config, args)
    short = [key for key, n in corpus.valid.samples.items() if n <= 3000]
    assert run.utterances("valid") == short != corpus.valid.keys
    assert max(batch.bins("speech", "text") for batch in run.batches("valid")) <= 8000


def test_attention_is_plotted_as_ever(corpus, tmp_path):
    config = {**BUDGET, "max_epoch": 1, "num_att_plot": 1, "use_matplotlib": True}
    run = support.train("lm", corpus, tmp_path / "exp", {**config, "batch_bins": 400})
    assert run.keys("att_plot") == [(corpus.valid.keys[0],)]


def test_no_batch_mixes_one_and_six_channels(tmp_path):
    corpus = support.speech_corpus(tmp_path, 60, 12, channels=(1, 6))
    config = {**BUDGET, "batch_bins": 3 * CAP}
    run = support.train("asr", corpus, tmp_path / "exp", config)
    assert_kept_promises(run, corpus.train.keys, corpus.valid.keys, 3 * CAP)
    assert {batch.shapes["speech"][2:] for batch in run.received} == {(), (6,)}


def test_an_utterance_over_the_budget_stops_the_run_at_the_start(corpus, tmp_path):
    config = {**BUDGET, "batch_bins": 3900}
    run = support.train("asr", corpus, tmp_path / "exp", config, check=False)
    assert_refused(run, "speech_shape:", "utterance 'train", "oversize")


def test_the_stats_stage_does_not_plan(corpus, tmp_path):
    config = {**BUDGET, "batch_bins": 1, "batch_conf": {"max_memory": "1GiB"}}
    for mode, split in (("train", corpus.train), ("valid", corpus.valid)):
        config[f"{mode}_shape_file"] = [str(split.folder / "wav.scp")]
    run = support.train("asr", corpus, tmp_path / "exp", config, ["--collect_stats=1"])
    written = (run.output_dir / "train" / "speech_shape").read_text()
    assert written == (corpus.train.folder / "speech_shape").read_text()
    assert "budget:" not in run.log


@pytest.fixture(scope="module")
def unhooked(corpus, tmp_path_factory, budget_run):
    """With the hook off: train a stock model, decode ours, and only then register."""
    folder = tmp_path_factory.mktemp("unhooked")
    stock = support.arguments("asr", corpus, folder / "exp", {"batch_type": "numel"})
    ours = support.arguments("asr", corpus, folder / "registered", BUDGET)
    wavs = corpus.valid.folder / "wav.scp"
    decode = {
        "output_dir": folder / "decoded",
        "asr_train_config": budget_run.output_dir / "config.yaml",
        "asr_model_file": budget_run.output_dir / "2epoch.pth",
        "data_path_and_name_and_type": f"{wavs},speech,sound",
        "beam_size": 1,
        "maxlenratio": -3,
    }
    decode = [f"--{name}={value}" for name, value in decode.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESPNET_BATCHING_AUTOLOAD", "0")
        started = support.start(
            routes.without_plugin, stock, folder / "exp", decode, ours, fresh=True
        )
    run = support.Run.of([started], folder / "exp")
    assert "plugin imported: False" in run.log
    return run


def test_a_stock_run_is_the_same_without_the_plugin(unhooked, corpus):
    # The same folder for both, as config.yaml holds its path.
    theirs = unhooked.output_dir.rename(unhooked.output_dir.with_name("unhooked"))
    ours = unhooked.output_dir
    hooked = support.train("asr", corpus, ours, {"batch_type": "numel"})
    batches = [batch.keys for batch in hooked.received]
    assert batches == [batch.keys for batch in unhooked.received[: len(batches)]]
    assert (ours / "config.yaml").read_text() == (theirs / "config.yaml").read_text()
    # Dropout makes the weights depend on the random state too.
    assert_same_weights(ours / "2epoch.pth", theirs / "2epoch.pth")


def test_our_model_decodes_without_the_plugin(unhooked, corpus, budget_run):
    dumped = yaml.safe_load((budget_run.output_dir / "config.yaml").read_text())
    assert dumped["batch_conf"] == {"max_repeat": 0.3}
    decoded = unhooked.output_dir.with_name("decoded") / "1best_recog/text"
    keys = [line.split()[0] for line in decoded.read_text().splitlines()]
    assert keys == corpus.valid.keys


def test_register_stands_in_for_the_hook(unhooked):
    assert unhooked.log.count("[train] budget:") == 1
    assert (unhooked.output_dir.with_name("registered") / "2epoch.pth").exists()
