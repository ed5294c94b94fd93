"""The CUDA path, judged by the allocator's own figures."""

import numpy as np
import pytest
import torch

from espnet_batching.memory import PeakMeter, calibrate
from support.toy_models import Attention, Framewise, Joint, Utterances

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

UTTERANCES = Utterances.draw(20_000, "cuda")
LIMIT = 512 * 2**20


def run(model, limit=LIMIT, **options):
    return calibrate(model, UTTERANCES.make_batch, UTTERANCES.lengths, limit, **options)


def peaks(optimizer, result, loss):
    for rows in result.batches(UTTERANCES.lengths):
        torch.cuda.reset_peak_memory_stats()
        loss(UTTERANCES.make_batch(rows)).backward()
        optimizer.step()
        optimizer.zero_grad()
        yield torch.cuda.max_memory_allocated()


def test_the_meter_counts_what_was_there_and_what_came():
    before = torch.cuda.memory_allocated()
    with PeakMeter("cuda") as meter:
        torch.empty(2**18, dtype=torch.uint8, device="cuda")
    assert meter.peak == before + 2**18


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("kind", [Attention, Joint])
def test_no_step_is_over_the_limit_and_the_median_step_is_near_it(kind, amp):
    model = kind().cuda()
    optimizer = torch.optim.Adam(model.parameters())

    def loss(batch):
        with torch.autocast("cuda", enabled=amp):
            return model(**batch)

    result = run(model, optimizers=[optimizer], loss=loss)
    seen = np.array(list(peaks(optimizer, result, loss)))
    assert seen.max() <= LIMIT
    assert np.median(seen) >= 0.85 * LIMIT


def test_the_generator_and_the_weights_are_as_they_were():
    model = Framewise().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.5)
    before = torch.cuda.get_rng_state(), [p.clone() for p in model.parameters()]
    run(model, optimizers=[optimizer])
    after = torch.cuda.get_rng_state(), list(model.parameters())
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert not optimizer.state


def test_a_share_is_of_the_device():
    total = torch.cuda.get_device_properties(0).total_memory
    assert run(Framewise().cuda(), "5%").limit == pytest.approx(total / 20, abs=1)


def test_a_device_with_less_free_than_the_limit_gets_a_plan_that_runs():
    model = Joint().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.8 * LIMIT / total)
    try:
        result = run(model, optimizers=[optimizer])
        seen = list(peaks(optimizer, result, lambda batch: model(**batch)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert 0.3 * LIMIT < max(seen) <= 0.8 * LIMIT
