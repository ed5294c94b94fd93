import numpy as np
import pytest
import torch
from espnet2.train.collate_fn import CommonCollateFn
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching.collate import CommonCollate
from espnet_batching.errors import BatchingError

TYPES = ["f2", "f4", "f8", "i2", "i4", "i8", "u1", "c8"]
STREAM = st.tuples(
    st.lists(st.sampled_from(TYPES[:-1]), min_size=1, max_size=2) | st.just(TYPES[-1:]),
    st.lists(st.integers(0, 3), max_size=2),
    st.sampled_from([0, 3, 2000]),
)


@settings(max_examples=200)
@given(
    streams=st.dictionaries(st.sampled_from(["speech", "text", "sids"]), STREAM),
    size=st.integers(1, 6),
    float_pad=st.sampled_from([0.0, 1, 7.0]),
    int_pad=st.sampled_from([-32768, -1, 0]),
    not_sequence=st.sets(st.sampled_from(["sids", "text"])),
    seed=st.integers(0, 99),
)
def test_the_output_is_identical_to_espnets(
    streams, size, float_pad, int_pad, not_sequence, seed
):
    rng = np.random.default_rng(seed)

    def draw(dtypes, others, longest):
        values = 100 * rng.random((rng.integers(longest + 1), *others))
        return np.asarray(values, rng.choice(dtypes), order=rng.choice(["C", "F"]))

    data = [
        (f"utt{i}", {name: draw(*stream) for name, stream in streams.items()})
        for i in range(size)
    ]
    keys, batch = CommonCollate(float_pad, int_pad, not_sequence)(data)
    stock_keys, stock = CommonCollateFn(float_pad, int_pad, not_sequence)(data)

    assert keys == stock_keys
    assert list(batch) == list(stock)
    torch.testing.assert_close(batch, stock, rtol=0, atol=0)
    assert all(tensor.is_contiguous() for tensor in batch.values())


def test_the_defaults_are_espnets():
    assert vars(CommonCollate()) == vars(CommonCollateFn()) | {"not_sequence": ()}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": np.ones((3, 6))}, r"'x' of utterance 'b' has the shape \(6,\)"),
        ({"x": np.array(1.0)}, "'x' of utterance 'b' is a scalar"),
        ({"y": np.ones((3, 2))}, r"'b' has the data \['y'\]"),
        ({"x": np.ones((3, 2)), "y": np.ones(1)}, r"'b' has the data \['x', 'y'\]"),
    ],
)
def test_errors_name_the_utterance(second, message):
    with pytest.raises(BatchingError, match=message):
        CommonCollate()([("a", {"x": np.ones((3, 2))}), ("b", second)])


def test_names_of_lengths_are_reserved():
    with pytest.raises(BatchingError, match="'x_lengths'.*reserved"):
        CommonCollate()([("a", {"x_lengths": np.ones(1)})])
