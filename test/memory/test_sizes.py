import pytest
import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory import parse_memory
from espnet_batching.memory.sizes import capacity_of

DEVICE = 80 * 2**30


@pytest.mark.parametrize(
    ("amount", "count"),
    [
        ("30GiB", 30 * 2**30),
        ("30GB", 30 * 10**9),
        (" 30 gib ", 30 * 2**30),
        ("1.5MiB", 3 * 2**19),
        ("90%", 72 * 2**30),
        ("100 %", DEVICE),
        (16_000_000, 16_000_000),
        (16e6, 16_000_000),
        ("16e6", 16_000_000),
        ("16_000_000", 16_000_000),
    ],
)
def test_amounts_are_read_as_people_write_them(amount, count):
    assert parse_memory(amount, DEVICE) == count


@pytest.mark.parametrize(
    "amount",
    ["", "lots", "30G", "-1GiB", 0, 0.9, "0%", True, None, [1], "1e999", "nan"],
)
def test_anything_else_is_refused_with_examples(amount):
    with pytest.raises(BatchingError, match="max_memory is .* 30GiB"):
        parse_memory(amount, DEVICE)


@pytest.mark.parametrize("amount", ["101%", "81GiB"])
def test_more_than_the_device_has_is_refused(amount):
    with pytest.raises(BatchingError, match="only 80.00 GiB"):
        parse_memory(amount, DEVICE)


def test_the_cpu_has_the_machines_memory():
    assert 2**28 < capacity_of(torch.device("cpu")) < 2**46
