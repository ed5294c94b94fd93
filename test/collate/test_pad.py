import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet_batching.collate import Pad, Stack
from espnet_batching.errors import BatchingError


@given(
    lengths=st.lists(st.integers(0, 9), min_size=1, max_size=6),
    scale=st.sampled_from([1, 100]),
    others=st.lists(st.integers(1, 3), max_size=2),
    position=st.integers(0, 2),
    negative=st.booleans(),
    pad_right=st.booleans(),
    multiple=st.integers(1, 8),
)
def test_pad_equals_numpy_pad_on_any_axis_and_side(
    lengths, scale, others, position, negative, pad_right, multiple
):
    lengths = [n * scale for n in lengths]
    axis = position % (len(others) + 1)
    rng = np.random.default_rng(0)
    items = [rng.random((*others[:axis], n, *others[axis:])) for n in lengths]
    width = -(-max(lengths) // multiple) * multiple
    expected = []
    for item, n in zip(items, lengths, strict=True):
        gaps = [(0, 0)] * item.ndim
        gaps[axis] = (0, width - n) if pad_right else (width - n, 0)
        expected.append(np.pad(item, gaps, constant_values=-7))

    axis -= negative * (len(others) + 1)
    pad = Pad(-7, axis, True, pad_right=pad_right, multiple_of=multiple)
    padded, found = pad(items)

    np.testing.assert_array_equal(padded, np.stack(expected), strict=True)
    np.testing.assert_array_equal(found, np.array(lengths, np.int32), strict=True)
    assert padded.flags.c_contiguous


@given(
    items=st.lists(st.lists(st.integers(-9, 9) | st.floats(-9, 9))).filter(any),
    pad_right=st.booleans(),
)
def test_lists_pad_as_their_arrays_do(items, pad_right):
    pad = Pad(3, pad_right=pad_right)
    np.testing.assert_array_equal(
        pad(items), pad([np.array(item) for item in items]), strict=True
    )


def test_a_float_in_a_later_item_is_not_cut_to_an_integer():
    np.testing.assert_array_equal(
        Pad()([[1, 2], [0.5]]), np.array([[1, 2], [0.5, 0]]), strict=True
    )


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([[], [1]], np.int64),
        ([[], []], np.int64),
        ([np.array([]), np.ones(2, np.int16)], np.int16),
        ([np.ones(1, np.int8), np.ones(900, np.float32)], np.float32),
        ([np.ones(1, np.uint8), np.ones(2, np.int8)], np.int16),
        ([np.ones(0, np.float32)], np.float32),
        ([[np.float32(1)], [np.float32(2)]], np.float32),
        ([torch.ones(2), torch.ones(1)], np.float32),
        ([[True], [False, True]], bool),
    ],
)
def test_the_type_is_promoted_over_the_non_empty_items(items, dtype):
    assert Pad()(items).dtype == dtype


def test_an_empty_list_fits_beside_matrices():
    assert Pad(9)([[], [[1, 2]]]).tolist() == [[[9, 9]], [[1, 2]]]
    assert Pad(9, axis=1)([[], [[1], [2]]]).tolist() == [[[9], [9]], [[1], [2]]]


def test_a_batch_of_empty_items_has_no_steps():
    assert Pad()([[], []]).shape == (2, 0)


@pytest.mark.parametrize("given_type", [np.int64, "int64", np.dtype("int64")])
def test_lengths_come_in_the_type_given(given_type):
    padded, lengths = Pad(ret_length=given_type, dtype="float32")([[1, 2], [3]])
    assert (padded.dtype, lengths.dtype) == (np.float32, np.int64)


def test_pad_to_fixes_the_length():
    assert Pad(pad_to=3, pad_right=False)([[1], [2]]).tolist() == [[0, 0, 1], [0, 0, 2]]


@pytest.mark.parametrize("value", [0.1, np.nan, -np.inf])
def test_floats_take_any_pad_value_in_their_range(value):
    padded = Pad(value)([np.ones(0, np.float32), np.ones(1, np.float32)])
    np.testing.assert_array_equal(padded[0, 0], np.float32(value))


def test_the_result_shares_no_memory_with_a_lone_item():
    item = np.ones(5000)
    assert not np.shares_memory(Pad()([item]), item)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.5, "int64"),
        (-1, "uint8"),
        (300, "int8"),
        (np.nan, "int32"),
        (1e10, "float16"),
        (1j, "float32"),
        (2, "bool"),
        ("1", "float32"),
        (None, "float32"),
    ],
)
def test_a_pad_value_that_the_type_cannot_hold_is_refused(value, dtype):
    with pytest.raises(BatchingError, match=f"pad_val is .*{dtype}"):
        Pad(value)([np.ones(1, dtype)])


@pytest.mark.parametrize(
    ("options", "items", "message"),
    [
        ({}, [], "batch is empty"),
        ({}, [np.ones((2, 3)), np.ones((2, 3)), np.ones((2, 1))], r"item 2 .*\(1,\)"),
        ({}, [np.ones((999, 3)), np.ones((2, 1))], r"item 1 .*\(1,\)"),
        ({}, [np.ones((2, 3)), np.ones((0, 4))], r"item 1 .*\(4,\)"),
        ({}, [[1, 2], [[1], [2]]], r"Item 0 has the shape \(2,\)"),
        ({}, [[1], 5], "item 1 is a scalar"),
        ({}, [[[1]], [[1], [2, 3]]], "Item 1 is ragged"),
        ({"axis": 1}, [[1]], "axis is 1"),
        ({"pad_to": 2}, [[1], [1, 2, 3]], "Item 1 has the length 3, over pad_to 2"),
        ({"dtype": "int8"}, [[1], [300]], "item 1 does not fit int8"),
        ({"dtype": "int32"}, [np.ones(1), np.array([np.nan])], "item 1 does not fit"),
        ({"ret_length": "int8"}, [[1], [1] * 200], "length of item 1 does not fit"),
        ({"pad_to": 6, "multiple_of": 4}, [[1]], "no multiple"),
        ({"multiple_of": 0}, [[1]], "multiple_of must be at least 1"),
        ({"dtype": "flaot"}, [[1]], "dtype must be a numpy type"),
        ({"pad_val": [0, 1]}, [[1]], "single value"),
    ],
)
def test_pad_names_what_is_wrong(options, items, message):
    with pytest.raises(BatchingError, match=message):
        Pad(**options)(items)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_stack_equals_numpy_stack(axis):
    items = list(np.arange(24).reshape(4, 2, 3))
    np.testing.assert_array_equal(
        Stack(axis, "float32")(items), np.stack(items, axis, dtype="f4"), strict=True
    )


def test_stack_promotes_scalars():
    assert Stack()([1, 0.5]).tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("stack", "items", "message"),
    [
        (Stack(), [], "batch is empty"),
        (Stack(), [[1], [2], [3, 4]], r"Item 2 has the shape \(2,\)"),
        (Stack(axis=2), [[1]], "axis is 2"),
        (Stack(dtype="uint8"), [1, -1], "item 1 does not fit uint8"),
    ],
)
def test_stack_names_what_is_wrong(stack, items, message):
    with pytest.raises(BatchingError, match=message):
        stack(items)
