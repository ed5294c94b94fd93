"""Plans for made-up models, whose peak on any batch is known without running it."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching.errors import BatchingError
from espnet_batching.memory import calibrate


def run(lengths, need, limit):
    """Calibrate a model that takes `need(size, speech, text)` bytes."""
    model, columns = torch.nn.Linear(1, 1), np.array(list(lengths.values()))

    def shape(rows):
        return len(rows), *columns[:, rows].max(axis=1).tolist()

    def loss(batch):
        torch.empty(int(need(*batch)), dtype=torch.uint8)
        return model.bias

    result = calibrate(model, shape, lengths, limit, loss=loss)
    epochs = [rows for seed in (1, 2) for rows in result.batches(lengths, seed)]
    return np.array([need(*shape(rows)) for rows in epochs]) / limit


def draw_lengths(random):
    speech = 30 + random.gamma(3, 100, 4000).clip(max=1500).astype(int)
    text = 1 + (speech * random.uniform(0.05, 0.2, 4000)).astype(int)
    return {"speech": speech, "text": text}


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([30, 100]))
def test_a_step_with_several_high_points_stays_under_the_limit(seed, moments, size):
    random = np.random.default_rng(seed)
    weights = random.random(6) * [0.1, 1, 0.3, 0.1, 0.1, 0.1] + [0, 0.3, 0, 0, 0, 0]
    weights = weights * random.uniform(0.6, 1.2, (moments, 6))
    buffers = random.uniform(0, 2, moments)

    def need(count, speech, text):
        s, t = speech / 330, text / 40
        return (
            1e5 * (buffers + count * (weights @ [1, s, t, s * s, t * t, s * t])).max()
        )

    shares = run(draw_lengths(random), need, int(need(size, 330, 40)))
    assert shares.max() <= 1
    assert np.median(shares) >= 0.8


def test_a_model_that_leaks_is_an_error_and_not_an_endless_search():
    calls = iter(range(10**6))

    def need(count, speech, text):
        return count * speech * 100 + 2e7 * (next(calls) > 12)

    with pytest.raises(BatchingError, match="max_memory"):
        run(draw_lengths(np.random.default_rng(0)), need, 10**7)
