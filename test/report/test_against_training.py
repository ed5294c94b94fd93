"""The commands' figures beside what real trainings log and receive."""

import pytest

import support

pytestmark = pytest.mark.training


def peak(run):
    def bins(batch):
        speech, text = batch.shapes["speech"], batch.shapes["text"]
        return speech[0] * (speech[1] + text[1] * len(support.corpora.TOKENS))

    return max(map(bins, run.batches()))


def assert_log_agrees(cli, run):
    (line,) = (text for text in run.logs[0].splitlines() if "[train] budget:" in text)
    ours = cli.json("report", run.output_dir / "config.yaml")["budget"]
    for figure in (
        "in {steps} steps of {min_size}-{max_size};",
        "fullest batch {peak:.1%}",
        "padding {padding:.1%}",
        "useful {useful:.1%}",
        "{repeat:.1%} of batch-mates",
    ):
        assert figure.format(**ours) in line


@pytest.mark.parametrize("ranks", [1, 2])
def test_report_and_migrate_foretell_real_trainings(cli, tmp_path, ranks):
    corpus = support.speech_corpus(tmp_path / "data", train=160, valid=4)
    options = {"batch_type": "numel", "batch_bins": 24_000, "max_epoch": 1}

    def train(name, changes):
        run = support.train(
            "asr", corpus, tmp_path / name, options | changes, ranks=ranks
        )
        return run, run.output_dir / "config.yaml"

    stock, config = train("stock", {})
    before = cli.json("report", config)["before"]
    steps = len(stock.batches(rank=0))
    assert (
        f"N-batch={before['steps']}, mean={before['mean_size'] * ranks:.1f}"
        in stock.log
    )
    assert (before["steps"], before["costliest"]) == (steps, peak(stock))

    variants = cli.json("migrate", config)
    same_peak, _ = train("same_peak", variants["same_peak"]["changes"])
    assert 0.99 * peak(stock) <= peak(same_peak) <= peak(stock)
    assert len(same_peak.batches(rank=0)) == variants["same_peak"]["steps"]
    same_steps, _ = train("same_steps", variants["same_steps"]["changes"])
    assert len(same_steps.batches(rank=0)) == steps
    assert peak(same_steps) == variants["same_steps"]["costliest"]
    assert_log_agrees(cli, same_steps)


def test_a_budget_in_bytes_is_read_from_the_experiment(cli, config, tmp_path):
    corpus = support.speech_corpus(tmp_path / "data", train=160, valid=4)
    options = {"batch_type": "budget", "batch_conf": {"max_memory": "6MiB"}}
    too_early = cli.refusal("report", corpus.train.folder, config(**options))
    assert "max_memory" in too_early and "--batch_bins" in too_early
    in_bins = cli.json(
        "report", corpus.train.folder, config(**options), "--batch_bins=3e4"
    )
    assert in_bins["cap"] == 30_000

    run = support.train("asr", corpus, tmp_path / "exp", options | {"max_epoch": 1})
    on_two = cli.json("report", run.output_dir, "--world_size=2")
    assert "another number of GPUs" in " ".join(on_two["notes"])
    edited = run.output_dir / "edited.yaml"
    edited.write_text(
        (run.output_dir / "config.yaml").read_text().replace("6MiB", "9MiB")
    )
    assert "measured for 6.00 MiB" in cli.refusal("report", edited)
    assert (
        cli.json("report", run.output_dir)["budget"]["steps"] == len(run.batches()) > 1
    )
    assert_log_agrees(cli, run)
    assert "6MiB" in cli.text(
        "report", run.output_dir, "--html", tmp_path / "page.html"
    )
