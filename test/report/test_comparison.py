import numpy as np
import pytest
from espnet2.samplers.build_batch_sampler import build_batch_sampler

from espnet_batching import BucketBatchSampler, BudgetBatchSampler

STOCK = {"batch_size": 24, "batch_bins": 3_000_000, "fold_length": [80_000, 150]}


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "batch_type", ["numel", "length", "folded", "sorted", "unsorted"]
)
def test_stock_types_are_scored_on_espnets_own_batches(
    cli, stats, config, batch_type, drop_last, ranks
):
    whole = build_batch_sampler(
        batch_type,
        STOCK["batch_size"],
        STOCK["batch_bins"],
        list(map(str, stats.files)),
        drop_last=drop_last,
        min_batch_size=ranks,
        fold_lengths=STOCK["fold_length"],
    )
    shares = [[batch[rank::ranks] for rank in range(ranks)] for batch in whole]
    padded = np.array([list(map(stats.bins, step)) for step in shares])
    sizes = [len(share) for step in shares for share in step]
    real = sum(stats.bins([key]) for batch in whole for key in batch)

    path = config(batch_type=batch_type, drop_last_iter=drop_last, **STOCK)
    report = cli.json("report", stats.folder, path, "--world_size", ranks)
    expected = {
        "steps": len(whole),
        "min_size": min(sizes),
        "max_size": max(sizes),
        "costliest": padded.max(),
        "peak": padded.max() / report["cap"],
        "padding": 1 - real / padded.sum(),
        "useful": real / (padded.size * padded.max()),
        "repeat": 1,
        "left_out": len(stats.speech) - sum(sizes),
        "balance": np.mean(padded.max(axis=1) / padded.mean(axis=1)),
    }
    assert {k: report["before"][k] for k in expected} == pytest.approx(expected)
    is_numel = batch_type == "numel"
    assert report["cap"] == (STOCK["batch_bins"] // ranks if is_numel else padded.max())
    assert report["budget"]["peak"] <= 1 and report["budget"]["left_out"] == 0


def test_shuffle_within_batch_shows_as_fresh_but_padded_batches(cli, stats, config):
    path = config(batch_type="sorted", batch_size=20, shuffle_within_batch=True)
    before = cli.json("report", stats.folder, path)["before"]
    assert before["repeat"] < 0.05 and before["padding"] > 0.4


@pytest.mark.parametrize(
    "conf",
    [
        {"max_repeat": 0.3},
        {"per_gpu": True, "max_length": {"speech": 200_000}},
        {"max_seconds": 200, "sample_rate": 16000},
        {"cost": {"quadratic": {"speech": 1e-6}}},
    ],
)
def test_a_budget_config_is_planned_with_its_options_beside_numel(
    cli, stats, config, conf
):
    path = config(
        batch_type="budget", batch_bins=3_000_000, accum_grad=4, batch_conf=conf
    )
    report = cli.json("report", stats.folder, path, "--world_size=2")
    sampler = BudgetBatchSampler(
        3_000_000, stats.files, world_size=2, accum_grad=4, **conf
    )
    assert report["budget"]["useful"] == sampler.figures().useful
    assert report["budget"]["steps"] == len(sampler)
    longest = conf.get("max_length", {}).get("speech", np.inf)
    assert report["budget"]["left_out"] == sum(
        n > longest for n in stats.speech.values()
    )
    assert report["before"]["batch_type"] == "numel"
    assert report["before"]["steps"] == pytest.approx(len(sampler), rel=0.3)


def test_leaving_utterances_out_is_no_gain_over_numel(cli, stats, config):
    conf = {"max_length": {"speech": 80_000}}
    path = config(batch_type="budget", batch_bins=3_000_000, batch_conf=conf)
    filtered = cli.json("report", stats.folder, path)
    assert filtered["before"]["left_out"] == filtered["budget"]["left_out"] > 0

    kept = [key for key, length in stats.speech.items() if length <= 80_000]
    stats.write("speech_shape", {key: stats.speech[key] for key in kept})
    stats.write("text_shape.bpe", {key: stats.text[key] for key in kept}, ",500")
    alone = cli.json("report", stats.folder, "--batch_bins=3e6")
    assert filtered["before"] | {"left_out": 0} == alone["before"]


@pytest.mark.parametrize("conf", [{}, {"max_batch_combined_size": 2_000_000}])
def test_bucket_keeps_its_own_figures_and_budget_gets_its_peak(
    cli, stats, config, conf
):
    path = config(batch_type="bucket", batch_size=16, batch_conf=conf)
    report = cli.json("report", stats.folder, path)
    own = BucketBatchSampler(16, stats.files, **conf).figures()
    assert report["before"]["useful"] == own.useful
    assert report["budget"]["costliest"] == pytest.approx(own.costliest, rel=0.02)


def test_the_utterance_that_forces_the_worst_batch_is_named(cli, stats):
    shortest = min(stats.speech, key=stats.speech.get)
    stats.write("text_shape.bpe", stats.text | {shortest: 3000}, f",{stats.vocabulary}")
    args = "report", stats.folder, "--batch_bins=3e6"
    for name in ("before", "budget"):
        worst = cli.json(*args)[name]["worst_batches"][0]
        assert {"stream": "text", "key": shortest, "length": 3000} in worst["longest"]
    assert f"{shortest!r} (text 3,000)" in cli.text(*args)


def test_an_utterance_over_the_cap_stops_budget_but_not_the_look_at_numel(
    cli, stats, config
):
    report = cli.json("report", stats.folder, "--batch_bins=300000")
    assert "batch_conf.oversize: keep" in report["notes"][0]
    assert report["budget"]["peak"] > 1 and report["budget"]["left_out"] == 0
    path = config(batch_type="budget", batch_bins=300_000)
    assert "over the cap of 300,000" in cli.refusal("report", stats.folder, path)


def test_the_table_shows_the_figures_of_the_json(cli, stats):
    report, text = cli.json("report", stats.folder), cli.text("report", stats.folder)
    rows = {
        line.split()[0]: line.split()[1:3]
        for line in text.splitlines()[:16]
        if line.strip()
    }
    both = report["before"], report["budget"]
    assert rows["steps"] == [f"{side['steps']:,}" for side in both]
    for name in ("peak", "padding", "useful", "repeat"):
        assert rows[name] == [f"{side[name]:.1%}" for side in both]
    assert report["verdict"] in " ".join(text.split())


def test_the_verdict_states_the_gain(cli, stats, config):
    report = cli.json("report", stats.folder, config(batch_type="sorted", batch_size=8))
    fewer = 1 - report["budget"]["steps"] / report["before"]["steps"]
    assert f"gives {fewer:.0%} fewer steps and the same peak" in report["verdict"]


def test_the_verdict_admits_a_loss_and_names_its_cause(cli, stats):
    even = {f"utt{i}": 1000 + 2 * i for i in range(1000)}
    report = cli.json("report", stats.write("speech_shape", even), "--batch_bins=1e5")
    assert report["budget"]["useful"] < report["before"]["useful"] - 0.01
    assert "a net loss" in report["verdict"] and "max_repeat" in report["notes"][-1]


def test_a_loss_is_not_blamed_on_mixing_where_batches_are_single(cli, stats):
    report = cli.json("report", stats.folder, "--batch_bins=100000")
    assert "a net loss" in report["verdict"] and "cap is hard" not in report["verdict"]
    assert not any("max_repeat" in note for note in report["notes"])


def test_migrate_takes_the_stats_folder_first_too(cli, stats, config):
    path = config(batch_type="numel")
    result = cli.json("migrate", stats.folder, path)
    assert result == cli.json("migrate", path, stats.folder)
    assert any("sets no batch_bins" in note for note in result["notes"])


def test_the_verdict_admits_that_nothing_is_gained(cli, stats):
    path = stats.write("speech_shape", dict.fromkeys(stats.speech, 100))
    assert "gains nothing" in cli.json("report", path, "--batch_bins=1999")["verdict"]
