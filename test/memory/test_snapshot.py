import copy
import random

import numpy as np
import pytest
import torch

from espnet_batching.memory import calibrate
from support.toy_models import Framewise, Utterances

UTTERANCES = Utterances.draw(200)


class Restless(Framewise):
    """Changes all that a forward pass can change."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(64)
        self.frozen = torch.nn.Dropout().eval()
        self.register_buffer("replaced", torch.zeros(3, dtype=torch.bfloat16))
        self.calls, self.seen, self.fail_at = 0, [], None
        self.own = torch.Generator().manual_seed(3), np.random.default_rng(3)

    def extra(self, hidden, text):
        self.calls += 1
        if self.calls == self.fail_at:
            raise ZeroDivisionError
        self.seen.append(len(hidden))
        self.replaced = self.replaced + 1
        self.table = torch.arange(self.calls)
        self.norm.weight.data.mul_(0.9)
        noise = random.random() + np.random.rand() + self.own[1].random()
        noise += torch.rand(1, generator=self.own[0]) + torch.rand(1)
        return noise * self.frozen(self.norm(hidden.mT)).mean()


def train(interruption):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(1)
    model = Restless()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for step in range(4):
        model(**UTTERANCES.make_batch([step, 9])).backward()
        interruption(step, model, optimizer)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    state = model.state_dict(), optimizer.state_dict()["state"], model.table
    return copy.deepcopy(state), (model.calls, model.seen, model.frozen.training)


def run(model, optimizer):
    arguments = UTTERANCES.make_batch, UTTERANCES.lengths, "8MiB"
    calibrate(model, *arguments, optimizers=[optimizer])


def assert_same_end(interruption):
    (state, attributes), (expected, plain) = train(interruption), train(lambda *_: None)
    torch.testing.assert_close(state, expected, rtol=0, atol=0)
    assert attributes == plain


@pytest.mark.parametrize("when", [0, 2])
def test_training_goes_on_as_if_nothing_had_been_measured(when):
    assert_same_end(lambda step, *both: step == when and run(*both))


def test_a_failure_in_the_model_leaves_no_trace_either():
    def fail(step, model, optimizer):
        model.fail_at = model.calls + 4
        with pytest.raises(ZeroDivisionError):
            run(model, optimizer)
        model.fail_at = None

    assert_same_end(fail)


def test_a_new_model_gains_no_gradient_state_or_attribute():
    model = Restless().eval()
    optimizer = torch.optim.Adam(model.parameters())
    run(model, optimizer)
    assert not optimizer.state
    assert not model.training
    assert not hasattr(model, "table")
    assert all(parameter.grad is None for parameter in model.parameters())
