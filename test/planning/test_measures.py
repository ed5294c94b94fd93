import numpy as np
import pytest

from espnet_batching import BudgetBatchSampler
from espnet_batching.planning import arrays
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.cost import Cost
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.measures import measure, useful_limit
from espnet_batching.planning.planner import plan_budget
from shape_files import repeat_share, speech_like


def test_figures_match_a_worked_example():
    lengths = np.array([[10, 30, 20, 20, 50]])
    ranks = [
        Epoch.from_sizes(np.array([0, 1]), [2]),
        Epoch.from_sizes(np.array([2, 3, 4]), [3]),
    ]
    later = [
        Epoch.from_sizes(np.array([0, 1, 2]), [3]),
        Epoch.from_sizes(np.array([3, 4]), [2]),
    ]
    figures = measure(lengths, Cost((1,)), 200, ranks, later)
    assert (figures.steps, figures.min_size, figures.max_size, figures.peak) == (
        1,
        2,
        3,
        0.75,
    )
    assert figures.padding == pytest.approx(1 - 130 / 210)
    assert figures.useful == pytest.approx(130 / 300)
    assert figures.repeat == pytest.approx((1 + 1 + 0 + 0.5 + 0.5) / 5)
    assert figures.balance == pytest.approx(150 / 105)
    assert useful_limit(lengths, Cost((1,)), 200) == pytest.approx(
        130 / (1 / 20 + 1 / 6 + 1 / 5 + 1 / 4) / 200
    )


def test_a_samplers_figures_are_those_of_its_batches(monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK", 37)
    corpus = speech_like(1000)
    sampler = BudgetBatchSampler(90_000, corpus.files)
    first, figures = list(sampler.generate(1)), sampler.figures()
    assert figures.useful == pytest.approx(corpus.useful(first))
    assert figures.repeat == pytest.approx(repeat_share(first, sampler.generate(2)))


@pytest.mark.parametrize("world", [1, 3])
def test_the_expected_repeat_share_is_what_epochs_show(world):
    lengths, cost = speech_like(1500).lengths, Cost((8, 30))
    plan = plan_budget(
        lengths, np.arange(1500, dtype=np.int32), Budget(cost, 50_000), world_size=world
    )
    epochs = [[plan.epoch(seed, rank) for rank in range(world)] for seed in range(101)]
    shares = [
        measure(lengths, cost, None, *epochs[i : i + 2]).repeat for i in range(100)
    ]
    repeat = plan.skeleton.repeat()
    assert np.mean(shares) == pytest.approx(repeat.share, rel=0.02)
    assert np.std(shares) == pytest.approx(repeat.deviation, rel=0.35)
