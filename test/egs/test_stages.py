"""How the stage scripts behave. Nothing here trains."""

import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import yaml

SMALL = ["--local_data_opts", "--train 12 --dev 3 --test 2"]

# Stands in for Python where a program would load torch: it prints its arguments.
PRINTER = """#!/usr/bin/env bash
case $2 in
espnet2.bin.asr_train) printf '<%s>' "$@"; exit 7 ;;
*) exec {python} "$@" ;;
esac
"""


@pytest.fixture(scope="module")
def prepared(copy_recipe):
    recipe = copy_recipe("mini_an4/asr1")
    recipe.run(*SMALL, "--stop_stage", 5, "--nj", 2)
    (recipe / "printer").write_text(PRINTER.format(python=f"'{sys.executable}'"))
    (recipe / "printer").chmod(0o755)
    return recipe


def keys(path):
    return [line.split()[0] for line in path.read_text().splitlines()]


def test_only_the_chosen_stages_run(prepared):
    output = prepared.run("--stage=4", "--stop-stage", 4).stdout
    assert re.findall(r"Stage (\d+)", output) == ["4"]
    assert "kept 12 of 12" in (prepared / "exp/log/filter_train.log").read_text()


def test_jobs_share_the_keys_and_a_failure_names_its_log(prepared):
    output = prepared.refusal("--stage", 10, "--nj", 8, "--python", "./printer")
    logdir = "exp/asr_stats_raw_word/logdir"
    assert f"see {logdir}/stats.3.log" in output
    assert "go on with --stage 10" in output
    assert "Stage 11" not in output
    # Three jobs, not eight, as each needs a validation utterance.
    parts = [keys(path) for path in sorted((prepared / logdir).glob("train.*.scp"))]
    assert [len(part) for part in parts] == [4, 4, 4]
    assert sum(parts, []) == keys(prepared / "dump/raw/train/wav.scp")


def test_the_trainer_gets_ngpu_and_the_users_words_unexpanded(prepared):
    for mode in ("train", "valid"):
        (prepared / f"given/{mode}").mkdir(parents=True)
        for name in ("speech_shape", "text_shape.word"):
            (prepared / f"given/{mode}/{name}").touch()
    output = prepared.refusal(
        *("--stage", 11, "--ngpu", 2, "--python", "./printer", "--asr_exp", "out"),
        *("--asr_stats_dir", "given", "--asr_args", "--batch_conf '{a: $(b) *}'"),
    )
    assert "the training failed; see out/train.log" in output
    assert "<--batch_conf><{a: $(b) *}><--ngpu><2>" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stages", 3], "unknown option '--stages'"),
        (["--PATH", "x"], "unknown option '--PATH'"),
        (["--nj"], "--nj needs a value"),
        (["--nj", 0], "--nj must be a whole number above 0, not '0'"),
        (["--stage", 5, "--stop_stage", 4], "--stage 5 is after --stop_stage 4"),
        (["--token_type", "phn"], "--token_type must be char or word"),
        (["--asr_config", "none.yaml"], "--asr_config: no such file: none.yaml"),
        (["--asr_args", "--a 'b"], "unmatched quote in: --a 'b"),
        (["--dumpdir", "a,b"], "--dumpdir must be a path without a comma"),
        (["--expdir", "JOBS"], "holds the word JOB"),
        (["--stage", 12], "valid.loss.ave.pth is missing; run the stages before"),
        (["--stage", 4, "--min_wav_duration", 19], "no transcribed utterance of 19"),
    ],
)
def test_a_mistake_is_refused_in_plain_words(prepared, options, message):
    assert message in prepared.refusal(*options)


@pytest.mark.parametrize(
    ("name", "option"), [("an4/asr1", "--asr_config"), ("an4/tts1", "--train_config")]
)
def test_help_lists_shared_options_and_the_tasks_own(copy_recipe, name, option):
    output = copy_recipe(name).run("--help").stdout
    assert "--stop_stage 100\n" in output
    assert f"{option} conf/train_budget.yaml\n" in output
    assert "\tcollect statistics\n" in output


def test_ending_the_job_runner_ends_its_jobs(egs, tmp_path):
    runner = [egs / "TEMPLATE/utils/run_local.sh", "JOB=1:1", tmp_path / "JOB.log"]
    job = ["bash", "-c", "echo started >&3; exec sleep 600"]
    with subprocess.Popen(
        ["bash", "-c", 'exec "$@" 3>&1', "-", *runner, *job], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.terminate()
        # The pipe closes only once the job, which holds it too, is gone.
        process.communicate(timeout=60)
    assert process.returncode == 130


def test_an4_says_where_to_get_a_missing_corpus(copy_recipe):
    output = copy_recipe("an4/asr1").refusal(AN4="")
    assert "git clone https://github.com/cmusphinx/an4" in output


def test_an4_holds_out_whole_speakers_and_strips_sentence_marks(copy_recipe, tmp_path):
    corpus = tmp_path / "my an4"
    (corpus / "etc").mkdir(parents=True)
    parts = {"train": (range(14), "<s> GO </s>"), "test": ([20], "STOP")}
    for part, (speakers, text) in parts.items():
        names = [(f"m{s:02d}", f"an{n}-m{s:02d}-b") for s in speakers for n in (1, 2)]
        for speaker, name in names:
            (corpus / "wav/x" / speaker).mkdir(parents=True, exist_ok=True)
            soundfile.write(
                corpus / f"wav/x/{speaker}/{name}.wav", np.zeros(4000), 8000
            )
        files = "".join(f"x/{speaker}/{name}\r\n" for speaker, name in names)
        texts = "".join(f"{text} ({name})\r\n" for _, name in names)
        (corpus / f"etc/an4_{part}.fileids").write_text(files + "\n")
        (corpus / f"etc/an4_{part}.transcription").write_text("\ufeff" + texts)

    recipe = copy_recipe("an4/tts1")
    recipe.run("--stop_stage", 4, AN4=str(corpus))
    dump = recipe / "dump/raw"
    assert (dump / "dev/text").read_text() == "m06-an1-m06-b GO\nm06-an2-m06-b GO\n"
    assert keys(dump / "train/spk2utt") == [f"m{s:02d}" for s in range(14) if s != 6]
    assert (dump / "test/text").read_text().startswith("m20-an1-m20-b STOP\n")
    assert (dump / "test/utt2num_samples").read_text().endswith(" 8000\n")


@pytest.mark.parametrize(("task", "count"), [("asr1", 5), ("tts1", 2)])
def test_an4s_configs_differ_only_in_batching(egs, task, count):
    batching = {"batch_type", "batch_bins", "batch_size", "batch_conf", "iterator_type"}
    paths = list((egs / "an4" / task / "conf").glob("train_*.yaml"))
    configs = [yaml.safe_load(path.read_text()) for path in paths]
    models = [{k: v for k, v in c.items() if k not in batching} for c in configs]
    assert models == [models[0]] * count
