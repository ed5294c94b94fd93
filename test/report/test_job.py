import gzip
import shutil
from pathlib import Path

import pytest
import yaml


def names(report):
    return [Path(file).name for file in report["shape_files"]]


def figures(report):
    return report["before"], report["budget"]


def test_a_stats_folder_gives_the_files_that_the_recipe_passes(cli, stats):
    stats.write("spembs_shape", dict.fromkeys(stats.speech, 512))
    found = cli.json("report", stats.folder)
    assert names(found) == ["speech_shape", "text_shape.bpe"]
    assert figures(found) == figures(cli.json("report", *stats.files))
    assert "spembs_shape" in found["notes"][0]


def test_synthesis_takes_text_first(cli, stats, config):
    by_config = cli.json("report", stats.folder, config(tts="tacotron2", batch_size=8))
    assert by_config["streams"] == ["text", "speech"]
    renamed = stats.folder.rename(stats.folder.with_name("tts_stats_raw_phn"))
    assert cli.json("report", renamed)["streams"] == ["text", "speech"]


@pytest.mark.parametrize(
    "streams",
    [
        ["speech", "text", "src_text"],
        ["text", "src_text"],
        ["speech_mix", "speech_ref1", "speech_ref2", "noise_ref1"],
        ["image", "label"],
    ],
)
def test_other_tasks_keep_their_recipes_order(cli, tmp_path, streams):
    for stream in streams:
        (tmp_path / f"{stream}_shape").write_text("a 10\nb 20\n")
    assert cli.json("report", tmp_path)["streams"] == streams


@pytest.mark.parametrize("inline", [False, True])
def test_the_token_list_supplies_a_missing_vocabulary_size(cli, stats, config, inline):
    tokens = [f"t{i}" for i in range(stats.vocabulary)]
    file = stats.folder / "tokens.txt"
    file.write_text("\n".join(tokens) + "\n")
    path = config(batch_type="numel", token_list=tokens if inline else str(file))
    expected = figures(cli.json("report", *stats.files, "--config", path))
    stats.files[1].unlink()
    assert figures(cli.json("report", stats.folder, "--config", path)) == expected


def test_a_vocabulary_size_that_cannot_be_found_is_pointed_out(cli, stats):
    stats.files[1].unlink()
    assert "has no vocabulary size" in cli.json("report", stats.folder)["notes"][0]


def test_the_token_type_picks_among_several_text_files(cli, stats, config):
    stats.write("text_shape.char", stats.text, ",30")
    assert "'text_shape.bpe', 'text_shape.char'" in cli.refusal("report", stats.folder)
    found = cli.json("report", stats.folder, config(token_type="char"))
    assert names(found)[1] == "text_shape.char"


def test_named_files_are_taken_as_they_are_with_a_hint(cli, stats):
    found = cli.json("report", stats.train / "text_shape", stats.files[0])
    assert names(found) == ["text_shape", "speech_shape"]
    assert "Recipes pass text_shape.bpe" in found["notes"][0]


def test_files_as_people_save_them_give_the_same_figures(cli, stats, config):
    path = config(batch_type="folded", batch_size=16)
    expected = figures(cli.json("report", stats.folder, path))
    for file in (*stats.files, path):
        file.write_bytes(
            b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n")
        )
    speech = stats.files[0]
    speech.with_suffix(".gz").write_bytes(gzip.compress(speech.read_bytes()))
    speech.unlink()
    assert figures(cli.json("report", stats.folder, path)) == expected


@pytest.fixture
def experiment(stats, tmp_path):
    """An experiment on four GPUs, whose paths start at the recipe's folder."""
    path = tmp_path / "exp" / "asr_train" / "config.yaml"
    path.parent.mkdir()
    options = {
        "batch_type": "numel",
        "batch_bins": 8_000_000,
        "distributed": True,
        "dist_world_size": 4,
        "train_shape_file": [str(file.relative_to(tmp_path)) for file in stats.files],
    }
    path.write_text(yaml.safe_dump(options))
    return path


def test_an_experiment_stands_alone_from_any_folder(cli, stats, experiment):
    expected = cli.json("report", *stats.files, "--batch_bins=8e6", "--world_size=4")
    for args in ([experiment], [experiment.parent], ["--config", experiment]):
        assert figures(cli.json("report", *args)) == figures(expected)


def test_migrate_takes_an_experiments_folder_too(cli, experiment):
    assert cli.json("migrate", experiment.parent) == cli.json("migrate", experiment)


def test_the_command_line_goes_before_the_config(cli, experiment):
    found = cli.json("report", experiment, "--batch_bins=6_000_000", "--world_size=2")
    assert (found["world_size"], found["cap"]) == (2, 3_000_000)


def test_an_experiment_whose_stats_are_gone_says_so(cli, stats, experiment):
    shutil.rmtree(stats.folder)
    assert "exp/asr_stats/train/speech_shape" in cli.refusal("report", experiment)


def test_split_files_are_reported_by_their_first_split(cli, tmp_path):
    folder = tmp_path / "speech_shape"
    folder.mkdir()
    (folder / "num_splits").write_text("2")
    (folder / "split.0").write_text("a 10\nb 20\nc 30\n")
    found = cli.json("report", folder)
    assert (found["streams"], found["utterances"]) == (["speech"], 3)
