import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching import BatchingError
from espnet_batching.shapes import keys, lines, read_labels, read_shapes

ROWS = [
    ("NA", "10,80"),
    ("007", "20,80"),
    ('a"b,#c', "30,80"),
    ("発話-é", "40,80"),
    ("7", "5,80"),
]
CLEAN = "".join(f"{key} {shape}\n" for key, shape in ROWS)
SAVED = {
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "spaces": lambda text: text.replace(" ", "   ").replace("\n", "  \n ").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "blank_lines": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "no_last_newline": lambda text: text.rstrip().encode(),
    "reversed": lambda text: "\n".join(text.splitlines()[::-1]).encode(),
    "packed.gz": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture(params=[16, 1 << 20], ids=["many_blocks", "one_block"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_CHARACTERS", request.param)

    def write(name, content):
        (tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return str(tmp_path / name)

    return write


def content(table):
    order = table.index.order
    return (
        table.key_list(order),
        table.lengths[:, order].tolist(),
        table.widths.tolist(),
    )


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(write, form):
    clean, saved = write("clean", CLEAN), write(form, SAVED[form](CLEAN))
    table = read_shapes([clean, clean])
    assert table.key_list(range(5)) == [key for key, _ in ROWS]
    assert table.lengths.tolist() == [[10, 20, 30, 40, 5]] * 2
    assert (
        content(read_shapes([saved, clean]))
        == content(read_shapes([clean, saved]))
        == content(table)
    )
    labels = read_labels(saved, table.index)
    assert [labels.names[code] for code in labels.codes] == [shape for _, shape in ROWS]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the file is empty"),
        ("\n \n", ":1: the file is empty"),
        ("key length\na 1\n", ":1: utterance 'key' .*header"),
        ("a 1\n\nb 2.5\n", ":3: utterance 'b' has the shape '2.5'.*whole numbers"),
        ("a 1\nb 0x10\n", ":2: utterance 'b'"),
        ("a 1,2\nb 1,\n", ":2: utterance 'b'"),
        ("a 1\nb 2 3\n", ":2: utterance 'b'"),
        ("a 1\nb -2\n", ":2: utterance 'b' .*negative"),
        ("a 1\nb 2147483648\n", ":2: utterance 'b' .*limit"),
        ("a 1,99999,99999\n", ":1: utterance 'a' .*limit"),
        ("a 1\nb\nc 1\n", ":2: 'b' lacks a field"),
        (
            "first 1\nb 2\n\nc 3\nc 4\nb 5\n",
            ":5: utterance 'c' is a duplicate of line 4",
        ),
        (
            "long-key-1 1,80\nlong-key-2 1,80\n\nc 2,40\n",
            r":4: utterance 'c' .*\[40\].*line 1 .*\[80\]",
        ),
        ("a 1,2,3\nb 1,3,2\n", ":2: utterance 'b' has the feature dimensions"),
        ("a 1\n" + "k" * 5000 + " 1\n", ":2: the line is longer than the limit"),
        (b"a 1\nb\xff 2\n", ":2: this is binary data"),
        (b"a 1\n\0\0\0", ":2: this is binary data"),
        ("a 1\n".encode("utf-16"), ":1: this is binary data or not UTF-8"),
    ],
)
def test_a_faulty_file_is_named_with_line_key_and_cause(write, text, message):
    with pytest.raises(BatchingError, match=f"speech_shape{message}"):
        read_shapes([write("speech_shape", text)])


def test_a_missing_or_cut_off_file_is_named(write, tmp_path):
    for path in (
        tmp_path / "absent",
        tmp_path,
        write("cut.gz", gzip.compress(b"a 1\n" * 99)[:-9]),
    ):
        with pytest.raises(BatchingError, match=f"{path}: cannot be read"):
            read_shapes([path])


def test_keys_that_one_file_lacks_are_listed_for_both_files(write):
    files = (
        write("speech_shape", "a 1\nb 1\nx 1\n"),
        write("text_shape", "a 1\nb 1\ny 1\nz 1\n"),
    )
    with pytest.raises(BatchingError) as error:
        read_shapes(files)
    for part in (
        "speech_shape (3 utterances)",
        "text_shape (4)",
        "text_shape lacks 1: 'x'",
        "speech_shape lacks 2: 'y', 'z'",
        "text_shape:3",
    ):
        assert part in str(error.value)


@pytest.mark.parametrize(
    "text", ["a 1\n", "a 1\nc 1\n", "a 1\nb 1\nb 1\n", "a 1\na 1\n"]
)
def test_a_later_file_that_only_begins_alike_is_refused(write, text):
    with pytest.raises(BatchingError, match="text_shape"):
        read_shapes([write("speech_shape", "a 1\nb 1\n"), write("text_shape", text)])


def test_a_label_file_may_list_more_keys_but_not_fewer(write):
    shapes = [write("speech_shape", "a 1\nb 1,2\n")]
    table = read_shapes(shapes, write("utt2category", "c x\nb y\na z\n"))
    assert table.row_widths(0).tolist() == [1, 2]
    with pytest.raises(BatchingError, match="utt2category lacks 1: 'b'"):
        read_shapes(shapes, write("utt2category", "a z\n"))


def test_input_past_a_limit_is_refused(write, monkeypatch):
    path = write("speech_shape", CLEAN)
    with pytest.raises(BatchingError, match="1 to 32 files"):
        read_shapes([path] * 33)
    monkeypatch.setattr(lines, "MAX_LINES", 4)
    with pytest.raises(BatchingError, match="limit of 4 lines"):
        read_shapes([path])


def test_keys_whose_hashes_collide_are_still_joined_and_ordered(write, monkeypatch):
    monkeypatch.setattr(keys, "_hash", lambda some: np.zeros(len(some), np.uint64))
    table = read_shapes([write("a", CLEAN), write("b", SAVED["reversed"](CLEAN))])
    assert table.key_list(table.index.order) == sorted(key for key, _ in ROWS)
    assert (table.lengths[0] == table.lengths[1]).all()


pieces = st.sampled_from([*"ab7 \t\n\r,-.+_\x1c\u00a0é", " 3\n", " 4,2\n", "9" * 12])


@settings(max_examples=500)
@given(st.lists(pieces, max_size=12).map("".join))
def test_any_text_is_read_as_python_would_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_text(text, encoding="utf-8")
    try:
        with open(path, encoding="utf-8") as file:
            fields = [line.strip().split(maxsplit=1) for line in file if line.strip()]
        expected = {key: [int(n) for n in shape.split(",")] for key, shape in fields}
        valid = len(expected) == len(fields) > 0
        valid &= all(0 <= n < 2**31 for shape in expected.values() for n in shape)
    except ValueError:
        valid = False
    if valid:
        table = read_shapes([path], fixed_dims=False)
        assert table.key_list(range(len(table))) == list(expected)
        assert table.lengths[0].tolist() == [shape[0] for shape in expected.values()]
    else:
        with pytest.raises(BatchingError, match=r"fuzzed:\d+: "):
            read_shapes([path], fixed_dims=False)
