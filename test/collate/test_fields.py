import pickle

import pytest
import torch
from torch.utils.data import DataLoader

from espnet_batching.collate import Dict, Pad, Stack, Tuple
from espnet_batching.errors import BatchingError

PAIRS = [([1, 2], 0), ([3], 1)]
DICTS = [{"label": label, "ids": ids, "note": "unused"} for ids, label in PAIRS]
CASES = [
    (Tuple(Pad(ret_length=True), Stack()), PAIRS),
    (Tuple([Pad(ret_length=True), Stack()]), PAIRS),
    (Dict({"ids": Pad(ret_length=True), "label": Stack()}), DICTS),
]
FLAT = [[[1, 2], [3, 0]], [2, 1], [0, 1]]


@pytest.mark.parametrize(("collate", "samples"), CASES)
def test_the_result_is_a_flat_tuple_also_after_pickling(collate, samples):
    for function in (collate, pickle.loads(pickle.dumps(collate))):
        result = function(samples)
        assert isinstance(result, tuple)
        assert [array.tolist() for array in result] == FLAT


@pytest.mark.parametrize(("collate", "samples"), CASES)
def test_it_collates_in_a_torch_worker(collate, samples):
    [batch] = DataLoader(samples, batch_size=2, collate_fn=collate, num_workers=1)
    assert [array.tolist() for array in batch] == FLAT


def test_a_function_that_returns_a_list_takes_one_place():
    assert Tuple(list, len)([("a", 0), ("b", 1)]) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tuple(Pad())([([1],), ([1], 2)]), "Item 1 has 2 fields"),
        (lambda: Tuple(Pad())([]), "batch is empty"),
        (lambda: Tuple([Pad()], Stack()), "not a mix"),
        (lambda: Tuple(Pad(), 3), "Field 1 needs a function"),
        (lambda: Tuple(Pad, Stack), r"Write Pad\(\)"),
        (lambda: Tuple(Pad())([[torch.ones(2).bfloat16()]]), "Item 0 has no numpy"),
        (lambda: Tuple(Stack())([[torch.ones(2).requires_grad_()]]), "Item 0.*detach"),
        (lambda: Dict({}), "a function for each field"),
        (lambda: Dict({"a": Pad()})([{"a": [1]}, {"b": [1]}]), "Item 1 has no field"),
        (lambda: Dict({"a": Pad(pad_to=0)})([{"a": [1]}]), "Field 'a': Item 0"),
    ],
)
def test_errors_name_the_item_and_the_field(call, message):
    with pytest.raises(BatchingError, match=message):
        call()
