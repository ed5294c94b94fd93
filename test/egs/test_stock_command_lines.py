"""What ESPnet's own asr.sh and tts.sh pass, with our lines in the YAML."""

import os
import shlex
import subprocess
import sys

import pytest
import soundfile
import yaml

import support
from support.tasks import COMMON
from support.training import recorded

pytestmark = pytest.mark.training

TEXT = """--use_preprocessor true --token_type char --token_list {data}/tokens.txt
    --non_linguistic_symbols none --cleaner none --g2p none
    --config {out}/train.yaml """
SPEECH_DATA = """
    --train_data_path_and_name_and_type {train}/wav.scp,speech,sound
    --valid_data_path_and_name_and_type {data}/valid/wav.scp,speech,sound """
TEXT_DATA = """
    --train_data_path_and_name_and_type {train}/text,text,text
    --valid_data_path_and_name_and_type {data}/valid/text,text,text """
SPEECH_SHAPES = """--train_shape_file {shapes}/speech_shape
    --valid_shape_file {out}/stats/valid/speech_shape """
TEXT_SHAPES = """--train_shape_file {shapes}/text_shape.char
    --valid_shape_file {out}/stats/valid/text_shape.char """
STATS = """--collect_stats true --output_dir {out}/stats.1
    --train_shape_file {data}/train/wav.scp --valid_shape_file {data}/valid/wav.scp """
# The last two come from espnet2.bin.launch.
TRAIN = """--resume true --output_dir {out}/exp
    --normalize global_mvn --normalize_conf stats_file={out}/stats/train/feats_stats.npz
    --ngpu 0 --multiprocessing_distributed True """

ASR = TEXT + SPEECH_DATA + TEXT_DATA + "--bpemodel none --frontend_conf fs=8k "
ASR_TRAIN = "--ignore_init_mismatch false --fold_length 80000 --fold_length 150 "
TTS = (
    TEXT
    + TEXT_DATA
    + SPEECH_DATA
    + """--feats_extract fbank --feats_extract_conf n_fft=128
    --feats_extract_conf hop_length=64 --feats_extract_conf win_length=null
    --feats_extract_conf fs=8000 --feats_extract_conf fmin=80
    --feats_extract_conf fmax=3800 --feats_extract_conf n_mels=8 """
)
TTS_STATS = """--write_collected_feats false
    --normalize none --pitch_normalize none --energy_normalize none
    --pitch_extract_conf fs=8000 --pitch_extract_conf n_fft=128
    --pitch_extract_conf hop_length=64 --pitch_extract_conf f0max=400
    --pitch_extract_conf f0min=80 --energy_extract_conf fs=8000
    --energy_extract_conf n_fft=128 --energy_extract_conf hop_length=64
    --energy_extract_conf win_length=null """
TTS_TRAIN = "--fold_length 150 --fold_length 51200 "
LINES = {
    "asr": (ASR + STATS, ASR + TRAIN + ASR_TRAIN + SPEECH_SHAPES + TEXT_SHAPES),
    "tts": (
        TTS + STATS + TTS_STATS,
        TTS + TRAIN + TTS_TRAIN + TEXT_SHAPES + SPEECH_SHAPES,
    ),
}
SPLIT = """--scps {train}/wav.scp {train}/text {shapes}/speech_shape
    {shapes}/text_shape.char --num_splits 2 --output_dir {out}/splits2"""

DECODE_AND_PACK = {
    "asr": [
        """asr_inference --batch_size 1 --ngpu 0 --key_file {out}/keys.1.scp
        --data_path_and_name_and_type {data}/valid/wav.scp,speech,sound
        --asr_train_config {out}/exp/config.yaml --asr_model_file {out}/exp/latest.pth
        --output_dir {out}/output.1 --beam_size 1 --maxlenratio -3""",
        """pack asr --asr_train_config {out}/exp/config.yaml
        --asr_model_file {out}/exp/latest.pth --outpath {out}/packed.zip
        --option {out}/stats/train/feats_stats.npz""",
    ],
    "tts": [
        """tts_inference --ngpu 0 --key_file {out}/keys.1.scp
        --data_path_and_name_and_type {data}/valid/text,text,text
        --data_path_and_name_and_type {data}/valid/wav.scp,speech,sound
        --model_file {out}/exp/latest.pth --train_config {out}/exp/config.yaml
        --output_dir {out}/output.1 --vocoder_file none --minlenratio 8""",
        """pack tts --train_config {out}/exp/config.yaml
        --model_file {out}/exp/latest.pth --outpath {out}/packed.zip
        --option {out}/stats/train/feats_stats.npz""",
    ],
}
WITHOUT_PLUGIN = """
import importlib, shlex, sys
sys.modules["espnet_batching"] = None  # Any import of it now fails.
for line in sys.argv[1:]:
    program, *arguments = shlex.split(line)
    importlib.import_module(f"espnet2.bin.{program}").main(arguments)
from espnet2.samplers.build_batch_sampler import BATCH_TYPES
assert "budget" not in BATCH_TYPES
"""

BINS = COMMON["batch_bins"]
BUDGET = {"batch_type": "budget", "batch_conf": {"oversize": "keep"}}


class Experiment:
    """Goes through the statistics and training stages."""

    def __init__(self, task, corpus, out, batching, splits=False):
        self.task, self.out = task, out
        data, stats = corpus.token_list.parent, out / "stats"
        self.paths = {"data": data, "train": data / "train", "out": out}
        self.paths["shapes"] = stats / "train"
        config = {**COMMON, **support.TASKS[task].config, **batching, "max_epoch": 1}
        (out / "train.yaml").write_text(yaml.safe_dump(config))

        stats_line, train_line = LINES[task]
        self.call(f"{task}_train", stats_line)
        self.call(
            "aggregate_stats_dirs", "--input_dir {out}/stats.1 --output_dir {out}/stats"
        )
        vocabulary = len(corpus.token_list.read_text().split())
        for path in stats.glob("*/text_shape"):
            completed = path.read_text().replace("\n", f",{vocabulary}\n")
            path.with_suffix(".char").write_text(completed)
        if splits:
            self.call("split_scps", SPLIT)
            self.paths["train"] = self.paths["shapes"] = out / "splits2"
            train_line += "--multiple_iterator true"

        (out / "exp").mkdir()
        command = f"espnet2.bin.{task}_train", self.words(train_line), out / "exp"
        self.run = support.Run.of([support.start(recorded, *command)], out / "exp")

    def words(self, line):
        return [word.format(**self.paths) for word in line.split()]

    def call(self, program, line):
        done = support.run_module(f"espnet2.bin.{program}", self.words(line))
        assert done.returncode == 0, done.log


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return support.speech_corpus(tmp_path_factory.mktemp("data"), 40, 4)


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    batching = BUDGET | {"valid_batch_conf": {"oversize": "keep"}}
    return {
        task: Experiment(task, corpus, tmp_path_factory.mktemp(task), batching)
        for task in LINES
    }


def assert_within_budget(run, corpus):
    assert run.utterances() == corpus.train.keys
    assert max(batch.bins("speech", "text") for batch in run.batches()) <= BINS


@pytest.mark.parametrize("task", LINES)
def test_stock_stages_train_within_the_budget(trained, corpus, task):
    assert_within_budget(trained[task].run, corpus)


def test_stock_stages_train_within_the_budget_on_split_data(corpus, tmp_path):
    assert_within_budget(Experiment("asr", corpus, tmp_path, BUDGET, True).run, corpus)


@pytest.mark.parametrize(
    "batching",
    [
        {"batch_type": "budget", "batch_conf": {"max_memory": "2MiB"}},
        {"batch_type": "bucket", "batch_size": 8},
        {"iterator_type": "stream"},
    ],
    ids=["max_memory", "bucket", "stream"],
)
def test_stock_stages_serve_the_other_ways_to_batch(corpus, tmp_path, batching):
    run = Experiment("asr", corpus, tmp_path, batching).run
    assert run.utterances() == corpus.train.keys
    assert len(run.batches()) > 1


def test_models_decode_and_pack_where_the_plugin_is_absent(trained, corpus):
    key, lines = corpus.valid.keys[0], []
    for task, experiment in trained.items():
        assert "batch_conf" in (experiment.out / "exp/config.yaml").read_text()
        (experiment.out / "keys.1.scp").write_text(f"{key}\n")
        lines += [shlex.join(experiment.words(line)) for line in DECODE_AND_PACK[task]]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_PLUGIN, *lines],
        env=os.environ | {"ESPNET_BATCHING_AUTOLOAD": "0"},
        cwd=experiment.out,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    asr, tts = trained["asr"].out, trained["tts"].out
    assert (asr / "output.1/1best_recog/text").read_text().startswith(key)
    assert soundfile.info(tts / f"output.1/wav/{key}.wav").frames > 0
    assert (asr / "packed.zip").exists()
    assert (tts / "packed.zip").exists()
