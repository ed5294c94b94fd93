import pickle

import pytest
import torch
from espnet2.text.token_id_converter import TokenIDConverter

from espnet_batching.errors import BatchingError
from espnet_batching.streaming import Vocab

DATA = [
    {"tokens": ["c", "b", "b", "<unk>"], "label": "pos"},
    {"tokens": ["a", "b", "d", "d"], "label": "neg"},
]
TOKENS = ["<blank>", "<unk>", "▁the", " ", "\u2028", "語", "<sos/eos>"]


def symbols(vocab, name="tokens"):
    return vocab.decode(range(vocab.size(name)), name)


@pytest.mark.parametrize("data", [DATA, DATA[::-1]])
def test_ids_follow_frequency_whatever_the_order_of_the_data(data):
    vocab = pickle.loads(pickle.dumps(Vocab.from_instances(iter(data))))
    assert symbols(vocab) == ["<pad>", "<unk>", "b", "d", "a", "c"]
    assert symbols(vocab, "label") == ["neg", "pos"]
    assert (vocab.pad_id(), vocab.unk_id(), vocab.unk_id("label")) == (0, 1, None)


@pytest.mark.parametrize("limit", [{"min_count": 2}, {"max_size": 4}])
def test_rare_tokens_become_unknown_but_rare_labels_stay(limit):
    vocab = Vocab.from_instances(DATA, **limit)
    assert vocab.encode(["b", "d", "a", "never seen"]) == [2, 3, 1, 1]
    assert vocab.size("label") == 2


def test_unknown_tokens_do_not_pile_up():
    vocab = Vocab.from_instances(DATA)
    for start in range(0, 200_000, 1000):
        assert vocab.encode([*range(start, start + 1000), "b"]) == [1] * 1000 + [2]
    assert vocab.size() == 6 and len(pickle.dumps(vocab)) < 200_000


def test_spaces_are_apart_and_tensors_work_both_ways():
    vocab = Vocab().add("units", [7, 5]).add("tags", [5, 7])
    assert vocab.encode(torch.tensor([5, 7]), name="units") == [1, 0]
    assert vocab.decode(torch.tensor([1, 0]), name="tags") == [7, 5]


@pytest.mark.parametrize(
    ("start", "newline", "end"),
    [("", "\n", "\n"), ("\ufeff", "\r\n", "\r\n\r\n"), ("", " \t\n", "")],
)
def test_a_token_list_gets_espnets_ids_however_it_was_saved(
    tmp_path, start, newline, end
):
    clean, saved = tmp_path / "clean.txt", tmp_path / "tokens.txt"
    clean.write_bytes("\n".join(TOKENS).encode())
    saved.write_bytes((start + newline.join(TOKENS) + end).encode())
    vocab, words = Vocab.from_file(saved), [*TOKENS, "unheard"]
    assert vocab.encode(words) == TokenIDConverter(clean).tokens2ids(words)
    assert (vocab.size(), vocab.pad_id(), vocab.unk_id()) == (len(TOKENS), 0, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<blank>\n<unk>\na\na\n", "tokens.txt: 'a' is entry 3 and entry 4"),
        (b"<blank>\na\n", "tokens.txt: unk is '<unk>'"),
        (b"\xff\xfe", "Cannot read .*tokens.txt"),
    ],
)
def test_a_bad_token_list_is_named(tmp_path, content, message):
    (tmp_path / "tokens.txt").write_bytes(content)
    with pytest.raises(BatchingError, match=message):
        Vocab.from_file(tmp_path / "tokens.txt")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda v: v.encode(["meh"], name="label"),
            "'meh' is not in the space 'label'",
        ),
        (lambda v: v.encode(["pos"], name="labels"), "Did you mean 'label'"),
        (lambda v: v.encode("a b"), "Split text into tokens"),
        (lambda v: v.encode([["a"]]), "unhashable"),
        (lambda v: v.decode([-1]), "-1 is no id"),
        (lambda v: v.decode([6]), "from 0 to 5"),
        (lambda v: v.add("label", []), "exists"),
        (lambda v: v.from_instances([{"tokens": []}]), "Instance 0 needs one label"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(BatchingError, match=message):
        call(Vocab.from_instances(DATA))
