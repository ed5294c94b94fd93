import os
import pty
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import espnet_batching

PROGRAM = Path(sys.executable).with_name("espnet-batching")


def run(*args, **env):
    return subprocess.run(
        [PROGRAM, *args], capture_output=True, text=True, env=os.environ | env
    )


@pytest.mark.parametrize(
    "args", ["--help", "report --help", "migrate --help", "--version"]
)
def test_help_and_version_import_nothing_heavy(args):
    finished = run(*args.split(), PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert finished.returncode == 0 and "espnet_batching.report.cli" in imported
    assert not imported & {"torch", "espnet2", "numpy", "pyarrow", "matplotlib"}


@pytest.mark.parametrize("command", ["report", "migrate"])
def test_help_has_examples(cli, command):
    assert f"  espnet-batching {command} " in cli.text("--help")
    assert f"examples:\n  espnet-batching {command} " in cli.text(command, "--help")


def test_version_names_both_packages_and_the_state_of_the_hook():
    on = run("--version", ESPNET_BATCHING_AUTOLOAD="1").stdout
    assert f"espnet-batching {espnet_batching.__version__}" in on
    assert f"ESPnet {metadata.version('espnet')}" in on
    assert "hook is active" in on
    assert "hook is not active" in run("--version", ESPNET_BATCHING_AUTOLOAD="0").stdout


def test_the_module_runs_the_same_command():
    command = [sys.executable, "-m", "espnet_batching.report", "--version"]
    assert subprocess.check_output(command, text=True) == run("--version").stdout


def test_a_reader_that_stops_early_gets_no_error(stats):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "report", stats.folder], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_progress_shows_on_a_terminal_and_stays_out_of_the_output(stats):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [PROGRAM, "report", stats.folder],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # A terminal has no end of file, only a hang-up.
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    out = process.communicate()[0]
    assert b"Planning the batches of budget" in shown
    assert b"useful" in out and b"Planning" not in out and b"\x1b" not in out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "choose a command"),
        ("repot", "invalid choice"),
        ("report", "Name the shape files"),
        ("report nowhere", "nowhere: no such file"),
        ("report . --config nowhere.yaml", "nowhere.yaml: no such file"),
        ("report ..", "holds no shape file"),
        ("report . --batch_bins many", "--batch_bins must be a whole number"),
        ("report . --batch_bins 0", "--batch_bins must be at least 1"),
        ("report . --world_size 0", "world_size must be at least 1"),
        ("report . --world_size 5000", "5,000 ranks"),
        ("report . --world_size 1e9", "1,000,000,000 ranks"),
        ("report . --plot out.txt", "--plot needs a file whose name ends in .png"),
        ("report . --html train/speech_shape", "--html needs a file"),
        ("report . --html missing/out.html", "the folder missing does not exist"),
        ("migrate train/speech_shape", "is no training config"),
    ],
)
def test_a_mistake_in_the_arguments_is_one_message(
    cli, stats, monkeypatch, args, message
):
    monkeypatch.chdir(stats.folder)
    assert message in cli.refusal(*args.split())


@pytest.mark.parametrize("command", ["report --config", "migrate"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch_type: [", "is not valid YAML"),
        ("batch_type: \0", "is not valid YAML"),
        ("batch_type: numle", "Did you mean 'numel'?"),
        ("batch_type: [numel]", "batch_type is ['numel']"),
        ("batch_type: numel\nbatch_bins: lots", "batch_bins must be a whole number"),
        (
            "batch_type: numel\nbatch_conf: {max_repeat: 0.2}",
            "batch_conf has no effect",
        ),
        ("batch_type: numel\naccum_grad: 0", "accum_grad must be at least 1"),
        ("batch_size: -1", "batch_size must be at least 1"),
        ("batch_size: 8\nfold_length: [800]", "number of fold_lengths"),
        ("batch_size: 8\nfold_length: [800, 0]", "fold_length must be at least 1"),
        ("batch_size: 8\nsort_batch: up", "sort_batch"),
        (
            "batch_size: 8\ndrop_last_iter: maybe",
            "drop_last_iter must be true or false",
        ),
        ("batch_typ: numel", "Did you mean 'batch_type'?"),
        ("batch_type: budget\nmax_memory: 9GiB", "Indent it under batch_conf"),
        ("batch_type: budget\nvalid_batch_conf: {oversise: keep}", "'oversise'"),
        ("batch_type: numel\nvalid_batch_conf: {oversize: keep}", "has no effect"),
        ("iterator_type: chunk", "iterator_type is 'chunk'"),
    ],
)
def test_a_mistake_in_the_config_is_one_message(
    cli, stats, tmp_path, command, text, message
):
    path = tmp_path / "train.yaml"
    path.write_text(text)
    assert message in cli.refusal(*command.split(), path, stats.folder)


def test_a_mistake_in_a_shape_file_names_its_line(cli, stats):
    path = stats.write("speech_shape", {"a": 100, "b": "1.5"})
    assert f"{path}:2" in cli.refusal("report", path)
