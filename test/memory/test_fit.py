import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from espnet_batching.memory.fit import Probe, fit_probes, nonnegative_least_squares
from espnet_batching.planning.cost import Cost

TRUTH = Cost((900.0, 40.0), (3.0, 0.0), ((0, 1, 25.0),), 5000.0)
RESIDENT, LIMIT = 10**6, 3 * 10**7


def probes(peak_of):
    random = np.random.default_rng(0)
    shapes = random.integers((5, 20, 2), (30, 300, 40), (20, 3)).tolist()
    return [Probe(b, (s, t), RESIDENT + peak_of(b, (s, t))) for b, s, t in shapes]


@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(1, 12), st.booleans())
def test_least_squares_is_as_good_as_scipys(seed, rows, columns, collinear):
    random = np.random.default_rng(seed)
    design = random.random((rows, columns)) * 10.0 ** random.integers(0, 6, columns)
    if collinear:
        design[:, -1] = 2 * design[:, 0]
    target = random.normal(1, 1, rows)
    weights = nonnegative_least_squares(design, target)
    assert weights.min() >= 0
    assert np.linalg.norm(design @ weights - target) <= nnls(design, target)[1] + 1e-6


def test_known_terms_are_recovered():
    fit = fit_probes(probes(lambda b, n: 7000 + b * TRUTH(n)), RESIDENT, LIMIT)
    assert fit.fixed == pytest.approx(RESIDENT + 7000)
    assert fit.cost.per_item == pytest.approx(5000)
    assert fit.cost.linear == pytest.approx(TRUTH.linear)
    assert fit.cost.quadratic == pytest.approx(TRUTH.quadratic)
    assert fit.cost.product[0] == pytest.approx((0, 1, 25))
    assert fit.error < 1e-6


def test_other_shapes_get_no_negative_weight_and_the_large_probes_are_covered():
    taken = probes(lambda b, n: 10**7 * math.sqrt(b * n[0] / 1000))
    fit = fit_probes(taken, RESIDENT, LIMIT)
    cost = fit.cost
    assert min(cost.per_item, *cost.linear, *cost.quadratic, cost.product[0][2]) >= 0
    large = [probe for probe in taken if probe.peak > 0.6 * LIMIT]
    assert large
    assert all(fit(p.size, p.lengths) >= p.peak - 1 for p in large)


def test_a_batch_that_ran_out_of_memory_is_predicted_over_the_limit():
    taken = [*probes(lambda b, n: b * TRUTH(n)), Probe(10, (100, 10), math.inf)]
    assert fit_probes(taken, RESIDENT, LIMIT)(10, (100, 10)) > LIMIT
