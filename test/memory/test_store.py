import json
import logging
import os
from pathlib import Path

import pytest

from espnet_batching.errors import BatchingError
from espnet_batching.memory import calibrate, store
from support.toy_models import Framewise, Utterances

UTTERANCES = Utterances.draw(200)
VERSION_1 = Path(__file__).parent / "data" / "calibration_v1.json"


def run(path, model=None, utterances=UTTERANCES, limit="4MiB", **options):
    """The calibration, and whether it took any measuring."""
    made = []

    def make_batch(rows):
        made.append(rows)
        return utterances.make_batch(rows)

    model = model or Framewise()
    result = calibrate(
        model, make_batch, utterances.lengths, limit, path=path, **options
    )
    return result, bool(made)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "exp" / "memory.json"
    run(path)
    return path


def test_a_stored_result_is_reused_whatever_the_order_of_the_utterances(path, caplog):
    caplog.set_level(logging.INFO)
    backwards = Utterances({k: v[::-1] for k, v in UTTERANCES.lengths.items()})
    assert run(path, utterances=backwards) == (run(None)[0], False)
    assert f"Reusing the memory calibration in {path}" in caplog.text


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"model": Framewise(hidden=32)}, "model"),
        ({"utterances": Utterances.draw(201)}, "shapes"),
        ({"limit": "5MiB"}, "max_memory"),
        ({"accumulate": True}, "gradients accumulate"),
        ({"depends_on": {"precision": "bf16"}}, "precision"),
    ],
)
def test_a_change_is_named_and_measured_once(path, caplog, change, name):
    assert run(path, **change)[1]
    assert f"this has changed: {name} (" in caplog.text
    assert not run(path, **change)[1]


def test_another_device_is_measured_again(path, caplog):
    path.write_text(path.read_text().replace('"cpu"', '"NVIDIA A100"'))
    assert run(path)[1]
    assert "device (['NVIDIA A100'] -> ['cpu'])" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[: len(text) // 2],
        lambda text: b"\x80\x04" + text,
        lambda text: b"[]",
        lambda text: text.replace(b'"cap": ', b'"cap": 9'),
        lambda text: text.replace(b'"depends_on"', b'"other"'),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(path, damage):
    path.write_bytes(content := damage(path.read_bytes()))
    with pytest.raises(BatchingError, match=f"{path} is damaged"):
        run(path)
    assert path.read_bytes() == content


def test_a_file_saved_by_an_editor_reads_the_same(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert not run(path)[1]


def test_a_later_format_is_refused(path):
    path.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(BatchingError, match="format version 2"):
        run(path)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        run(path, limit="5MiB")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_file_of_version_1_opens():
    result, depends_on = store.parse(VERSION_1.read_bytes(), VERSION_1)
    assert depends_on["max_memory"] == result.limit == 48 * 2**20
    assert result.formula() == "1 + 576 speech + 64 text + 768 speech*text"
    assert result.peak(2, speech=100, text=10) == pytest.approx(
        result.fixed + 1_652_482
    )
