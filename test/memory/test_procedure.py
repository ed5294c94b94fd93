from functools import partial

import numpy as np
import torch

from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.procedure import Procedure
from espnet_batching.memory.rehearsal import Rehearsal
from espnet_batching.planning import plan_batches

LIMIT = 10**7


def corpus(shortest, longest):
    lengths = np.random.default_rng(0).integers(shortest, longest, (1, 2000))
    return Corpus(
        lengths,
        np.arange(2000),
        lambda rows: (len(rows), int(lengths[0, rows].max())),
        partial(plan_batches, lengths, seed=0),
    )


def run(need, training, validation=None):
    model = torch.nn.Linear(1, 1)

    def loss(batch):
        torch.empty(need(*batch, model.training), dtype=torch.uint8)
        return model.bias

    rehearsal = Rehearsal(model, loss)
    return Procedure(rehearsal, ("speech",), LIMIT, lambda: training, validation).run()


def highest(data, cost, cap, need, training):
    epoch = data.plan(cost, cap)
    return need(epoch.sizes, epoch.longest(data.lengths)[0], training).max() / LIMIT


def test_validation_that_needs_more_than_training_gets_a_lower_cap():
    def need(size, length, training):
        return size * length * (1000 if training else 2500)

    data = corpus(50, 500)
    result = run(need, [data], lambda: data)
    assert 0.9 < highest(data, result.cost, result.cap, need, True) <= 1
    assert 0.9 < highest(data, result.cost, result.valid_cap, need, False) <= 1


def test_a_later_part_with_longer_utterances_is_probed_too():
    def need(size, length, training):
        return size * np.maximum(1000 * length, 2 * length**2)

    parts = [corpus(50, 300), corpus(300, 1200)]
    first, both = run(need, parts[:1]), run(need, parts)
    assert highest(parts[1], first.cost, first.cap, need, True) > 1.5
    for part in parts:
        assert 0.6 < highest(part, both.cost, both.cap, need, True) <= 1
