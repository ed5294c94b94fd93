"""`random_crop`: a random window of each sequence in a padded tensor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from espnet_batching.collate.windows import check_window, place_windows
from espnet_batching.errors import BatchingError

# Below this many bytes a window, one indexed copy beats a Python step per window.
_SHORT_WINDOW_BYTES = 4096
# Time-major waveforms share each cache line, so they take turns in stints that keep
# the lines being written in the cache.
_CACHE_LINE_BYTES, _STINT_STEPS = 64, 4096
# numpy lacks some of torch's types, but a copy needs only their size.
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def random_crop(
    xs: torch.Tensor,
    valid_lens: Sequence[int] | np.ndarray | torch.Tensor | None,
    min_ratio: float = 0.1,
    max_ratio: float = 1.0,
    pad_val: float = 0.0,
    min_seq_len: int = 1,
    *,
    batch_first: bool = False,
    generator: torch.Generator | None = None,
) -> tuple[torch.Tensor, Any]:
    """Crop each sequence of `xs`, shaped (time, batch, ...), within its valid part.

    For a valid length L and a ratio r drawn uniformly between the two ratios, the
    crop has min(L, max(floor(L * r), min_seq_len)) steps and a uniform start.

    Returns the crops, padded on the right, and their lengths: a list if
    `valid_lens` is a list, a tuple or None (all of full length), else an int64
    tensor on the device of `valid_lens`. Gradients flow back to `xs`.

    >>> crops, lengths = random_crop(torch.ones(10, 2, 80), [10, 6], 0.5, 0.5)
    >>> tuple(crops.shape), lengths
    ((5, 2, 80), [5, 3])
    """
    check_window(min_ratio, max_ratio, min_seq_len)
    lengths = _valid_lengths(xs, valid_lens, batch_first)
    filler = _as_filler(pad_val, xs.dtype)
    device = "cpu" if generator is None else generator.device
    uniform = torch.rand(
        2, len(lengths), dtype=torch.float64, generator=generator, device=device
    )
    starts, sizes = place_windows(
        lengths, uniform.cpu().numpy(), min_ratio, max_ratio, int(min_seq_len)
    )
    width = int(sizes.max(initial=0))
    move = _Move(starts, np.zeros_like(starts), sizes, width, batch_first)
    crops = _MoveWindows.apply(xs, move, filler)
    if valid_lens is None or isinstance(valid_lens, (list, tuple)):
        return crops, sizes.tolist()
    home = valid_lens.device if isinstance(valid_lens, torch.Tensor) else "cpu"
    return crops, torch.tensor(sizes, device=home)


def _valid_lengths(xs: torch.Tensor, valid_lens: Any, batch_first: bool) -> np.ndarray:
    if not isinstance(xs, torch.Tensor) or xs.ndim < 2:
        found = tuple(xs.shape) if isinstance(xs, torch.Tensor) else type(xs).__name__
        raise BatchingError(
            f"xs must be a tensor with a time axis and a batch axis, not {found}."
        )
    time, batch = xs.shape[batch_first], xs.shape[not batch_first]
    if valid_lens is None:
        lengths = np.full(batch, time)
    elif isinstance(valid_lens, torch.Tensor):
        lengths = valid_lens.numpy(force=True)
    else:
        lengths = np.asarray(valid_lens)
    if lengths.shape != (batch,) or lengths.dtype.kind not in "iuf":
        raise BatchingError(
            f"valid_lens must hold a number for each of the {batch} sequences in xs "
            f"(shape {tuple(xs.shape)}, batch_first={batch_first}), but it has the "
            f"shape {lengths.shape} and the type {lengths.dtype}."
        )
    wrong = (lengths < 1) | (lengths > time) | (lengths != np.floor(lengths))
    if wrong.any():
        raise BatchingError(
            f"valid_lens[{wrong.argmax()}] is {lengths[wrong.argmax()]}, but must be "
            f"a whole number from 1 to {time}, the length of xs."
        )
    return lengths.astype(np.int64)


def _as_filler(pad_val: float, dtype: torch.dtype) -> torch.Tensor:
    try:
        filler = torch.full((), pad_val, dtype=dtype, device="cpu")
        held = filler.item()
        rounded = isinstance(held, (float, complex)) and not math.isinf(abs(held))
        if rounded or held == pad_val:
            return filler
    except (OverflowError, RuntimeError, TypeError):
        pass
    raise BatchingError(f"pad_val is {pad_val!r}, which xs of {dtype} cannot hold.")


class _Move(NamedTuple):
    """Each sequence's window, where it goes, and the length of the result."""

    sources: np.ndarray
    targets: np.ndarray
    sizes: np.ndarray
    length: int
    batch_first: bool


class _MoveWindows(torch.autograd.Function):
    """The gradient of moving windows is moving them back.

    Autograd on a slice per sequence would build a full-size gradient for each one.
    """

    @staticmethod
    def forward(
        ctx: Any, xs: torch.Tensor, move: _Move, filler: torch.Tensor
    ) -> torch.Tensor:
        shape = list(xs.shape)
        time = shape[move.batch_first]
        ctx.back = _Move(move.targets, move.sources, move.sizes, time, move.batch_first)
        shape[move.batch_first] = move.length
        if not xs.is_cpu:
            moved = xs.new_full(shape, filler.item())
            _copy_by_index(xs, moved, move)
            return moved

        source, bits = _as_bits(xs), _as_bits(filler)
        # numpy gets zeroed pages from the kernel for nothing, and its slices are cheap.
        out = np.full(shape, bits) if bits else np.zeros(shape, bits.dtype)
        step_bytes = math.prod(shape[2:]) * bits.itemsize
        # An index costs 16 bytes a step, on top of the data.
        if move.sizes.sum() * (step_bytes + 16) < _SHORT_WINDOW_BYTES * len(move.sizes):
            _copy_by_index(source, out, move)
        else:
            _copy_by_slice(source, out, move)
        return torch.from_numpy(out).view(xs.dtype).detach()

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        zero = torch.zeros((), dtype=grads[0].dtype, device="cpu")
        return _MoveWindows.apply(grads[0], ctx.back, zero), None, None


def _as_bits(tensor: torch.Tensor) -> np.ndarray:
    plain = tensor.detach().resolve_conj().resolve_neg()
    return plain.view(_BITS.get(plain.element_size(), plain.dtype)).numpy()


def _copy_by_slice(source: np.ndarray, out: np.ndarray, move: _Move) -> None:
    stint = max(move.length, 1)
    if not move.batch_first:
        source, out = source.swapaxes(0, 1), out.swapaxes(0, 1)
        if out.strides[0] < _CACHE_LINE_BYTES:
            stint = _STINT_STEPS
    windows = list(zip(*(column.tolist() for column in move[:3]), strict=True))
    for done in range(0, move.sizes.max(initial=0), stint):
        for i, (start, target, size) in enumerate(windows):
            if size > done:
                end = min(done + stint, size)
                piece = source[i, start + done : start + end]
                out[i, target + done : target + end] = piece


def _copy_by_index(source: Any, out: Any, move: _Move) -> None:
    """Copy all steps at once, between two arrays or two tensors."""
    batch = len(move.sizes)
    stride = 1 if move.batch_first else batch
    ends = move.sizes.cumsum()
    steps = np.arange(0, move.sizes.sum() * stride, stride)

    def rows(array: Any, starts: np.ndarray) -> tuple[Any, np.ndarray]:
        first = np.arange(batch) * (array.shape[1] if move.batch_first else 1)
        first += (starts - ends + move.sizes) * stride
        flat = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
        return flat, first.repeat(move.sizes) + steps

    source, taken = rows(source, move.sources)
    out, placed = rows(out, move.targets)
    out[placed] = source[taken]
