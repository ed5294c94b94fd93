import pytest
import yaml

from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.request import Request

CONFIGS = [
    {"batch_type": "numel", "batch_bins": 2_000_000},
    {"batch_type": "numel", "batch_bins": 400_000, "min_batch_size": 4},
    {"batch_type": "length", "batch_bins": 1_500_000, "max_batch_size": 4},
    {"batch_type": "folded", "batch_size": 24, "drop_last_iter": True},
    {"batch_type": "sorted", "batch_size": 3},
    {"batch_type": "sorted", "batch_size": 16, "shuffle_within_batch": True},
]


def printed_variants(text):
    """The lines under each comment, as a user would paste them."""
    blocks = [block for block in text.split("\n\n") if block.startswith("# same")]
    return list(map(yaml.safe_load, blocks))


def steps_and_peak(stats, options, ranks):
    steps, costs = set(), []
    for rank in range(ranks):
        request = Request.from_config(
            options, True, shape_files=stats.files, world_size=ranks, rank=rank
        )
        batches = BATCH_TYPES[options["batch_type"]].from_request(request).generate(1)
        steps.add(len(batches))
        costs += map(stats.bins, batches)
    (count,) = steps
    return count, max(costs)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("options", CONFIGS, ids=str)
def test_either_variant_gives_what_it_promised(cli, stats, config, options, ranks):
    path = config(**options)
    original = path.read_bytes()
    args = "migrate", path, *stats.files, "--world_size", ranks
    promised = cli.json(*args)
    before = promised["before"]
    same_peak, same_steps = printed_variants(cli.text(*args))

    steps, peak = steps_and_peak(stats, options | same_peak, ranks)
    assert 0.99 * before["costliest"] <= peak <= before["costliest"]
    assert steps == promised["same_peak"]["steps"] < before["steps"]

    steps, peak = steps_and_peak(stats, options | same_steps, ranks)
    assert steps == pytest.approx(before["steps"], rel=0.01)
    assert peak == promised["same_steps"]["costliest"] < before["costliest"]
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("own", "kept"),
    [
        ({}, {}),
        ({"valid_batch_bins": 500_000}, {"valid_batch_type": "length"}),
        ({"valid_batch_type": "length"}, {"valid_batch_bins": 2_000_000}),
        ({"valid_batch_type": "sorted"}, {}),
    ],
)
def test_validation_with_settings_of_its_own_stays_as_it_is(
    cli, stats, config, own, kept
):
    path = config(batch_type="length", batch_bins=2_000_000, **own)
    changes = cli.json("migrate", path, stats.folder)["same_peak"]["changes"]
    assert {k: v for k, v in changes.items() if k.startswith("valid")} == kept


def test_a_number_of_steps_that_cannot_be_had_is_admitted(cli, stats, config):
    path = config(batch_type="sorted", batch_size=200, accum_grad=8)
    result = cli.json("migrate", path, stats.folder)
    assert (result["before"]["steps"], result["same_steps"]["steps"]) == (10, 8)
    assert "accum_grad" in result["notes"][-1]


def test_a_loss_is_called_a_loss(cli, stats, config):
    path = config(batch_type="numel", batch_bins=15_000_000)
    text = cli.text("migrate", path, stats.files[0])
    assert "more steps and the same peak" in text and "max_repeat" in text


def test_a_budget_config_has_nothing_to_migrate(cli, stats, config):
    path = config(batch_type="budget")
    assert "migrate starts from numel" in cli.refusal("migrate", path, stats.folder)
