import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from espnet_batching.collate import random_crop
from espnet_batching.collate.tensor_crop import _copy_by_index, _Move
from espnet_batching.errors import BatchingError

# Few features a step are copied by index, many by slice.
BOTH_COPIES = pytest.mark.parametrize("features", [2, 4000])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def crop_ramps(length, count, *args, **options):
    xs = torch.arange(length)[:, None].expand(length, count)
    crops, sizes = random_crop(xs, None, *args, generator=seeded(), **options)
    return crops[0].numpy(), np.array(sizes)


@given(
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=5),
    others=st.sampled_from([(), (1,), (2, 3), (3000,)]),
    batch_first=st.booleans(),
    transposed=st.booleans(),
    min_seq_len=st.integers(1, 6),
    seed=st.integers(0, 99),
)
def test_crops_come_from_the_valid_part_alone(
    lengths, others, batch_first, transposed, min_seq_len, seed
):
    rows = torch.rand(len(lengths), 14, *others, generator=seeded(seed))
    for row, length in zip(rows, lengths, strict=True):
        row[length:] = torch.nan
    if transposed:
        rows = rows.transpose(0, 1).contiguous().transpose(0, 1)
    xs = rows if batch_first else rows.transpose(0, 1)

    crops, sizes = random_crop(
        xs,
        lengths,
        0.1,
        1,
        -1,
        min_seq_len,
        batch_first=batch_first,
        generator=seeded(),
    )

    assert crops.is_contiguous()
    crops = crops if batch_first else crops.transpose(0, 1)
    assert crops.shape == (len(lengths), max(sizes), *others)
    for row, crop, length, n in zip(rows, crops, lengths, sizes, strict=True):
        assert min(length, min_seq_len) <= n <= length
        assert any(row[s : s + n].equal(crop[:n]) for s in range(length - n + 1))
        assert (crop[n:] == -1).all()


def test_long_waveforms_are_copied_whole_both_ways():
    xs = torch.arange(20_000.0)[:, None].repeat(1, 6).requires_grad_()
    crops, sizes = random_crop(xs, None, pad_val=-1, generator=seeded())
    crops.backward(crops.detach())
    assert max(sizes) > 10_000
    for crop, grad, size in zip(crops.T, xs.grad.T, sizes, strict=True):
        start = int(crop[0].item())
        assert crop[:size].tolist() == list(range(start, start + size))
        assert (crop[size:] == -1).all()
        assert grad[start : start + size].equal(crop[:size])


def test_sizes_are_the_floor_of_a_uniform_ratio():
    _, sizes = crop_ramps(10, 20_000, 0.25, 0.8)
    counts = np.bincount(sizes)
    assert (sizes.min(), sizes.max()) == (2, 7)
    shares = np.array([0.5, 1, 1, 1, 1, 1]) / 5.5
    assert chisquare(counts[2:], shares * len(sizes)).pvalue > 0.001


def test_starts_are_uniform_for_each_size_and_reach_the_last_place():
    starts, sizes = crop_ramps(8, 40_000)
    for size in range(1, 8):
        counts = np.bincount(starts[sizes == size])
        assert len(counts) == 8 - size + 1
        assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("ratio", "min_seq_len", "size"),
    [(0.39, 1, 3), (0.01, 4, 4), (0.5, 99, 10), (1, 1, 10)],
)
def test_the_size_stays_between_min_seq_len_and_the_length(ratio, min_seq_len, size):
    _, sizes = crop_ramps(10, 50, ratio, ratio, min_seq_len=min_seq_len)
    assert set(sizes) == {size}


def test_a_generator_fixes_the_crop_and_leaves_global_state_alone():
    xs, before = torch.rand(50, 8), torch.get_rng_state()
    a, b, c = (random_crop(xs, None, generator=seeded(s))[0] for s in (1, 1, 2))
    assert a.equal(b) and not a.equal(c)
    assert torch.get_rng_state().equal(before)


def test_without_a_generator_the_global_seed_rules():
    xs = torch.rand(50, 8)
    with torch.random.fork_rng():
        torch.manual_seed(1)
        a, b = random_crop(xs, None)[0], random_crop(xs, None)[0]
        torch.manual_seed(1)
        assert a.equal(random_crop(xs, None)[0]) and not a.equal(b)


@pytest.mark.parametrize("lengths", [[4, 4], (4, 4), None])
def test_plain_lengths_come_back_as_a_list(lengths):
    assert random_crop(torch.ones(4, 2), lengths, 0.5, 0.5)[1] == [2, 2]


@pytest.mark.parametrize("lengths", [torch.tensor([4, 2]).int(), np.array([4, 2])])
def test_other_lengths_come_back_as_an_int64_tensor(lengths):
    _, sizes = random_crop(torch.ones(4, 2), lengths, 0.5, 0.5)
    torch.testing.assert_close(sizes, torch.tensor([2, 1]))


@BOTH_COPIES
@pytest.mark.parametrize(
    "name",
    ["bool", "uint16", "int64", "float8_e4m3fn", "bfloat16", "complex64", "complex128"],
)
def test_every_type_is_cropped_as_float64_is(name, features):
    dtype = getattr(torch, name)
    xs = torch.randint(2, (9, 3, features), generator=seeded()).double()
    crops, expected = (
        random_crop(x, [9, 5, 2], pad_val=1, generator=seeded())[0]
        for x in (xs.to(dtype), xs)
    )
    assert crops.dtype == dtype
    assert crops.to(torch.complex128).real.equal(expected)


@BOTH_COPIES
@pytest.mark.parametrize("batch_first", [False, True])
def test_gradients_reach_exactly_the_cropped_steps(features, batch_first):
    xs = (1 + torch.rand(6, 6, features)).requires_grad_()
    crops, sizes = random_crop(
        xs, [6, 5, 4, 3, 2, 1], pad_val=9, batch_first=batch_first
    )
    (crops.square().sum() / 2).backward()
    taken = xs.grad != 0
    assert taken[..., 0].sum(int(batch_first)).tolist() == sizes
    assert xs.grad[taken].equal(xs[taken])


def test_first_and_second_derivatives_match_finite_differences():
    def crop(xs):
        return random_crop(xs, [5, 3], generator=seeded())[0].mul_(2)

    xs = torch.rand(5, 2, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(crop, xs)
    assert torch.autograd.gradgradcheck(crop, xs)


def test_the_crops_stay_on_the_device_of_xs():
    xs = torch.ones(10, 2, 3, device="meta", requires_grad=True)
    crops, sizes = random_crop(xs, torch.tensor([10, 4]), 0.5, 0.5)
    crops.sum().backward()
    assert crops.is_meta and crops.shape == (5, 2, 3) and xs.grad.shape == xs.shape
    assert sizes.tolist() == [5, 2]


def test_the_copy_for_accelerators_moves_the_right_steps():
    xs, out = torch.arange(8).reshape(2, 4).T, torch.zeros(2, 2, dtype=torch.int64)
    move = _Move(np.array([1, 3]), np.array([0, 0]), np.array([2, 1]), 2, False)
    _copy_by_index(xs, out, move)
    assert out.T.tolist() == [[1, 2], [7, 0]]


def test_an_empty_batch_gives_an_empty_batch():
    crops, sizes = random_crop(torch.ones(5, 0, 3), [])
    assert (crops.shape, sizes) == ((0, 0, 3), [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_ratio": 0.8, "max_ratio": 0.5}, "min_ratio is 0.8"),
        ({"min_ratio": -0.1}, "min_ratio is -0.1"),
        ({"max_ratio": 1.5}, "max_ratio is 1.5"),
        ({"max_ratio": float("nan")}, "max_ratio is nan"),
        ({"min_ratio": 0, "max_ratio": 0}, "max_ratio is 0"),
        ({"min_seq_len": 0}, "min_seq_len must be at least 1"),
        ({"valid_lens": [4, 0]}, r"valid_lens\[1\] is 0"),
        ({"valid_lens": [5, 4]}, r"valid_lens\[0\] is 5"),
        ({"valid_lens": [2.5, 4]}, r"valid_lens\[0\] is 2.5"),
        ({"valid_lens": [4]}, "each of the 2 sequences"),
        ({"xs": torch.ones(4)}, r"not \(4,\)"),
        ({"xs": torch.ones(4, 2).long(), "pad_val": 0.5}, "pad_val is 0.5"),
        ({"xs": torch.ones(4, 2).byte(), "pad_val": -1}, "pad_val is -1"),
        ({"xs": torch.ones(4, 2).half(), "pad_val": 1e9}, "pad_val is 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(BatchingError, match=message):
        random_crop(**{"xs": torch.ones(4, 2), "valid_lens": None} | options)
