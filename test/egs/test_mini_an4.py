"""Both small recipes, from stage 1 to the end, with ESPnet's real programs."""

import json
import re
import zipfile

import pytest
import soundfile

pytestmark = pytest.mark.training

# Spaces and a quote in every path that ESPnet is given.
FOLDERS = ["--datadir", "my data", "--dumpdir", "my dump", "--expdir", "Ann's exp"]
ASR = [*FOLDERS, "--local_data_opts", "--train 120 --dev 4 --test 4", "--asr_tag", "a"]


@pytest.fixture(scope="module")
def asr(copy_recipe):
    recipe = copy_recipe("mini_an4/asr1")
    done = recipe.run(*ASR, "--asr_args", "--max_epoch 2", "--stop_stage", 14)
    return recipe, done.stdout


def test_asr_ends_with_stock_batches_beside_ours_and_error_rates(asr):
    _, output = asr
    assert re.findall(r"Stage (\d+)", output) == [*"1345", *map(str, range(10, 15))]
    ending = output.split("Stage 13")[1]
    assert re.search(r"\| test \| 4 \| \d+\.\d \| \d+\.\d \|", ending)
    assert re.search(r"numel +.*budget", ending)


def test_asr_trains_with_budget_and_packs_the_model(asr):
    exp = asr[0] / "Ann's exp/asr_a"
    assert "budget: 120 utterances" in (exp / "train.log").read_text()
    with zipfile.ZipFile(exp / "asr_a_valid.loss.ave.zip") as archive:
        assert "Ann's exp/asr_a/config.yaml" in archive.namelist()


def test_the_report_lies_beside_the_stats_and_agrees_with_the_training(asr):
    exp = asr[0] / "Ann's exp"
    steps = re.search(r"in (\d+) steps", (exp / "asr_a/train.log").read_text())[1]
    report = exp / "asr_stats_raw_word/batching_a.txt"
    assert re.search(rf"steps +\d+ +{steps} ", report.read_text())
    assert "<html" in report.with_suffix(".html").read_text()


def test_a_rerun_resumes_and_can_be_metered(asr):
    recipe, _ = asr
    recipe.run(
        *(*ASR, "--stage", 11, "--stop_stage", 11, "--asr_args", "--max_epoch 3"),
        *("--train_with", "recipe_tools.meter --memory"),
    )
    exp = recipe / "Ann's exp/asr_a"
    log = (exp / "train.log").read_text()
    assert re.findall(r"(\d+)epoch results", log) == ["3"]
    assert "2epoch results" in (exp / "train.1.log").read_text()

    meter = json.loads((exp / "meter.json").read_text())
    (epoch,) = meter["epochs"]
    assert f"in {epoch['steps']} steps" in log
    # A full batch's waveforms alone take four bytes a bin.
    assert 4 * 450_000 < epoch["tensor_bytes"] < meter["resident_bytes"]


def test_tts_ends_with_audio_for_every_test_sentence(copy_recipe):
    recipe = copy_recipe("mini_an4/tts1")
    recipe.run(
        *(*FOLDERS, "--local_data_opts", "--train 40 --dev 2 --test 2", "--tag", "a"),
        *("--train_args", "--max_epoch 1", "--inference_args", "--minlenratio 2"),
        *("--write_report", "false"),
    )
    exp = recipe / "Ann's exp/tts_a"
    assert "budget: 40 utterances" in (exp / "train.log").read_text()
    (listing,) = exp.glob("decode*/test/wav/wav.scp")
    files = dict(line.split(maxsplit=1) for line in listing.read_text().splitlines())
    assert list(files) == ["mixed-test0000", "mixed-test0001"]
    for file in files.values():
        audio, rate = soundfile.read(recipe / file)
        assert rate == 16000
        assert audio.std() > 0
