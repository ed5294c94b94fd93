import pytest
import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory import PeakMeter
from espnet_batching.memory.meter import device_of
from support.live_tensors import LiveTensors


def test_the_peak_is_what_was_alive_at_once():
    with PeakMeter("cpu") as meter:
        for _ in range(5):
            pair = torch.empty(1000), torch.empty(500)
            del pair
    assert meter.peak == 6000


def test_what_the_holders_have_counts_once():
    layer = torch.nn.Linear(10, 10, bias=False)
    layer.table = torch.zeros(50)
    layer.weight.grad = torch.zeros(10, 10)
    with PeakMeter("cpu", layer, {"view": layer.weight[:2]}) as meter:
        pass
    assert meter.peak == 400 + 200 + 400


def test_it_sees_at_least_what_the_operators_return():
    layer, batch = torch.nn.Conv2d(8, 8, 3), torch.randn(4, 8, 50, 50)
    with LiveTensors().count(batch, *layer.parameters()) as live:
        layer(batch).square().sum().backward()
    layer.zero_grad()
    with PeakMeter("cpu", layer, batch) as meter:
        layer(batch).square().sum().backward()
    assert 0.99 * live.peak <= meter.peak < 2 * live.peak


def test_a_profiler_still_records_operators_afterwards():
    with pytest.raises(ZeroDivisionError), PeakMeter("cpu"):
        raise ZeroDivisionError
    with torch.profiler.profile() as profile:
        torch.ones(2).sum()
    assert "aten::sum" in {event.name for event in profile.events()}


def test_a_device_that_cannot_be_measured_is_refused():
    with pytest.raises(BatchingError, match="is on meta"):
        device_of(torch.nn.Linear(2, 2, device="meta"))
