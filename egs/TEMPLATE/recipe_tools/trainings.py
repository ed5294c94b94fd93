"""Metered trainings of the recipe in the current folder. Each is made only once."""

import json
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class Task:
    """A stage script's words for the same things."""

    config: str
    arguments: str
    folder: str
    stats_dir: str
    stats_stage: int


ASR = Task("--asr_config", "--asr_args", "--asr_exp", "--asr_stats_dir", 10)
TTS = Task("--train_config", "--train_args", "--tts_exp", "--tts_stats_dir", 6)


class Paused(Exception):
    """The allowed number of trainings has been made."""


@dataclass(frozen=True)
class Training:
    folder: Path

    @property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / "config.yaml").read_text())

    @property
    def steps(self) -> int:
        return self._each_epoch("steps")[0]

    @property
    def tensor_bytes(self) -> int:
        return max(self._each_epoch("tensor_bytes"))

    @property
    def resident_bytes(self) -> int:
        return self._meter()["resident_bytes"]

    @property
    def seconds(self) -> float:
        """CPU time of an epoch. The first, which loads libraries, does not count."""
        return statistics.median(self._each_epoch("cpu_seconds")[1:])

    def validation(self, name: str, last: int = 3) -> float:
        """The mean of a validation figure over the last epochs."""
        import torch

        saved = torch.load(self.folder / "checkpoint.pth", weights_only=False)
        epochs = list(saved["reporter"]["stats"].values())[-last:]
        return statistics.mean(float(epoch["valid"][name]) for epoch in epochs)

    def _meter(self) -> dict[str, Any]:
        return json.loads((self.folder / "meter.json").read_text())

    def _each_epoch(self, name: str) -> list[Any]:
        return [epoch[name] for epoch in self._meter()["epochs"]]


class Recipe:
    def __init__(self, output: Path, options: Sequence[str], allowed: float) -> None:
        self.task = ASR if Path("asr.sh").exists() else TTS
        self._output, self._options, self._allowed = output, options, allowed

    def prepare(self, config: Path) -> None:
        """Run all stages before the training."""
        done = self._output / "stats" / "done"
        if not done.exists():
            self._run(1, self.task.stats_stage, self.task.config, config)
            done.touch()

    def train(
        self, name: str, config: Path, memory: bool = False, **overrides: object
    ) -> Training:
        folder = self._output / name
        if not (folder / "meter.json").exists():
            if self._allowed < 1:
                raise Paused
            self._allowed -= 1
            # A resumed run would be metered in part only.
            shutil.rmtree(folder, ignore_errors=True)
            words = [w for k, v in overrides.items() for w in (f"--{k}", str(v))]
            stage = self.task.stats_stage + 1
            self._run(
                stage,
                stage,
                *(self.task.config, config, self.task.folder, folder),
                *(self.task.arguments, shlex.join([*words, "--num_workers", "0"])),
                *("--train_with", "recipe_tools.meter" + " --memory" * memory),
            )
        return Training(folder)

    def quality(self, training: Training) -> dict[str, float]:
        """Figures by which to judge a model; lower is better in each."""
        if self.task is TTS:
            return {
                "Validation loss": training.validation("loss"),
                "Its L1 term": training.validation("l1_loss"),
            }
        if not (training.folder / "RESULTS.md").exists():
            self._run(12, 13, self.task.folder, training.folder)
        return {
            f"{rate} % ({path.parent.name})": json.loads(path.read_text())[rate]
            for path in sorted(training.folder.glob("*/*/result.json"))
            for rate in ("WER", "CER")
        }

    def _run(self, first: int, last: int, *options: object) -> None:
        command = ["./run.sh", *self._options, "--ngpu", 0, *options]
        command += ["--stage", first, "--stop_stage", last, "--write_report", "false"]
        command += [self.task.stats_dir, self._output / "stats"]
        if status := subprocess.call(list(map(str, command)), stdout=sys.stderr):
            raise SystemExit(status)
