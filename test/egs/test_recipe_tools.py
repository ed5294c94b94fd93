import numpy as np
import pytest
import torch
from recipe_tools import compare, score, tables
from recipe_tools.meter import metered


def write(path, text):
    path.write_text(text)
    return path


def test_error_rates_count_all_edits_over_all_references(tmp_path):
    said = write(tmp_path / "said", "a ONE TWO THREE\nb GO\n")
    heard = write(tmp_path / "heard", "b\na ONE  TOO THREE\n")
    rates = score.error_rates(said, heard)
    assert rates == {"utterances": 2, "WER": 100 * 2 / 4, "CER": 100 * 3 / 15}


def test_an_utterance_that_was_not_decoded_is_an_error(tmp_path):
    said = write(tmp_path / "said", "a GO\nb GO\n")
    with pytest.raises(SystemExit, match="only one of them, such as 'b'"):
        score.error_rates(said, write(tmp_path / "heard", "a GO\n"))


def test_a_table_reads_the_same_however_it_was_saved(tmp_path):
    path = write(tmp_path / "text", "\ufeffa\tmy file.wav\r\n\r\nb \r\n")
    assert tables.read_table(path) == {"a": "my file.wav", "b": ""}


def test_a_repeated_key_is_named_with_its_line(tmp_path):
    with pytest.raises(SystemExit, match="text:2: the key 'a' comes twice"):
        tables.read_table(write(tmp_path / "text", "a GO\na NO\n"))


def test_the_budget_for_a_peak_was_measured_to_fit_and_nearly_fills_it():
    measured = {}

    def peak_at(bins):
        return measured.setdefault(bins, 3_000_000 + 50 * bins)

    bins = compare.bins_for_memory(30_000_000, 300_000, peak_at)
    assert 29_400_000 <= measured[bins] <= 30_000_000


def test_a_peak_that_no_budget_reaches_is_an_error():
    with pytest.raises(SystemExit, match="No budget stayed under 100 bytes"):
        compare.bins_for_memory(100, 300_000, lambda bins: 101)


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([11, 12, 10.5], "within the noise"),
        ([20, 21, 22], "worse"),
        ([1, 2, 3], "better"),
    ],
)
def test_a_difference_counts_only_beyond_the_noise(ours, verdict):
    assert compare.difference([10, 11, 12], ours).endswith(verdict)


def test_a_comparison_does_not_mix_runs_of_different_configs(copy_recipe):
    recipe = copy_recipe("an4/asr1")
    (recipe / "exp/compare/stats").mkdir(parents=True)
    (recipe / "exp/compare/stats/done").touch()
    assert "Paused" in recipe.refusal("--max_trainings", 0, script="compare.sh")
    other = ["--ours", "conf/train_bucket.yaml"]
    assert "holds runs of other configs" in recipe.refusal(*other, script="compare.sh")


def test_the_meter_counts_a_batch_whoever_allocated_it():
    model, peaks = torch.nn.Linear(1, 1), []
    batches = torch.zeros(1000), torch.from_numpy(np.zeros(1000, np.float32))
    for batch in metered(batches, model, [], peaks):
        batch.clone()
    assert peaks == [8008, 8008]
