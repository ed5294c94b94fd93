"""What cannot work is refused before the model sees a batch."""

from importlib.metadata import version

import pytest

import support
from support.checks import assert_refused

pytestmark = pytest.mark.training

BUDGET = {"batch_type": "budget"}
CONF = {"oversize": "keep"}

REFUSED_AT_ONCE = [
    *(
        ({"batch_type": name, "iterator_type": iterator}, f"iterator_type '{iterator}'")
        for name, iterator in [
            ("budget", "chunk"),
            ("budget", "category"),
            ("bucket", "category_chunk"),
            ("fast_numel", "category"),
            ("fast_length", "task"),
        ]
    ),
    ({**BUDGET, "valid_iterator_type": "chunk"}, "valid_iterator_type 'chunk'"),
    ({**BUDGET, "shuffle_within_batch": True}, "shuffle_within_batch"),
    ({"batch_type": "bucket", "shuffle_within_batch": True}, "shuffle_within_batch"),
    ({"valid_batch_type": "budget", "shuffle_within_batch": True}, "'budget'"),
    ({"batch_type": "fast_numel", "max_batch_size": 9}, "max_batch_size has no effect"),
    ({"batch_type": "numel", "batch_conf": CONF}, "with batch_type 'numel'"),
    ({"batch_type": "fast_numel", "batch_conf": CONF}, "with batch_type 'fast_numel'"),
    (
        {**BUDGET, "valid_batch_type": "sorted", "valid_batch_conf": CONF},
        "valid_batch_conf has no effect",
    ),
    (
        {
            **BUDGET,
            "batch_conf": {"max_seconds": 9, "sample_rate": 8000},
            "valid_batch_bins": 500,
        },
        "valid_batch_bins is 500, but max_seconds",
    ),
    ({"iterator_type": "chunk", "collate_conf": {"crop": 5}}, "collate_conf has no"),
]


@pytest.mark.parametrize("config, reason", REFUSED_AT_ONCE)
def test_a_combination_is_refused_before_any_output(config, reason, corpus, tmp_path):
    run = support.train("lm", corpus, tmp_path / "exp", config, check=False)
    assert_refused(run, "BatchingError", reason)
    assert not any(run.output_dir.iterdir())


@pytest.mark.parametrize(
    "config, reasons",
    [
        ({"drop_last_iter": True}, ["drop_last", "budget"]),
        (
            {"batch_conf": {"max_repaet": 0.5}},
            ["Did you mean 'max_repeat'", "oversize"],
        ),
        ({"batch_conf": "keep"}, ["batch_conf must be a mapping"]),
        ({"valid_batch_conf": {"oversise": "keep"}}, ["'oversise'"]),
        ({"train_shape_file": []}, ["shape_files must be"]),
    ],
)
def test_a_bad_option_is_refused_before_training(config, reasons, corpus, tmp_path):
    run = support.train("lm", corpus, tmp_path / "exp", BUDGET | config, check=False)
    assert_refused(run, "BatchingError", *reasons)


@pytest.mark.skipif(
    version("espnet") == "202511", reason="its chunk iterator crashes on NumPy 2.4"
)
def test_chunks_in_training_go_with_a_budget_in_validation(corpus, tmp_path):
    config = {"iterator_type": "chunk", "chunk_length": 800, "max_epoch": 1}
    config |= {"valid_iterator_type": "sequence", "valid_batch_type": "budget"}
    run = support.train("enh", corpus, tmp_path / "exp", config)
    assert {batch.shapes["speech_mix"][1] for batch in run.batches()} == {800}
    assert run.utterances("valid") == corpus.valid.keys
