"""Trains one of ESPnet's tasks, on one or more CPU ranks."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from support.processes import as_main, finish_all, start
from support.recording import Batch, collect, record
from support.tasks import arguments, supply_transducer_loss


@dataclass
class Run:
    output_dir: Path
    returncodes: list[int]
    logs: list[str]
    received: list[Batch]

    @classmethod
    def of(cls, started, output_dir, check=True):
        """Wait for the ranks. With `check`, they must all succeed."""
        finished = finish_all(started)
        run = cls(
            Path(output_dir),
            [rank.returncode for rank in finished],
            [rank.log for rank in finished],
            collect(output_dir),
        )
        if check and not run.ok:
            tails = "\n".join(log[-4000:] for log in run.logs)
            raise AssertionError(f"exit codes {run.returncodes}\n{tails}")
        return run

    @property
    def ok(self):
        return not any(self.returncodes)

    @property
    def log(self):
        return "\n".join(self.logs)

    def batches(self, phase="train", epoch=None, rank=None):
        """What the model received, in order. Epochs count from 1."""
        return [
            batch
            for batch in self.received
            if batch.phase == phase
            and epoch in (None, batch.epoch)
            and rank in (None, batch.rank)
        ]

    def keys(self, phase="train", epoch=None, rank=None):
        """One tuple of keys for each batch."""
        return [batch.keys for batch in self.batches(phase, epoch, rank)]

    def utterances(self, phase="train", epoch=None, rank=None):
        """All keys, sorted, with any repeats."""
        return sorted(key for keys in self.keys(phase, epoch, rank) for key in keys)


def train(
    task,
    corpus,
    output_dir,
    config=None,
    args=(),
    *,
    ranks=1,
    check=True,
    kill_at=None,
    prepare=None,
):
    """Run `python -m espnet2.bin.<task>_train`, for two epochs unless `config` says.

    `config` goes into the YAML and `args` onto the command line. `prepare` is an
    importable function that each process calls first. `kill_at` is (epoch, step).
    """
    argv = [*arguments(task, corpus, output_dir, config), *args]
    Path(output_dir).mkdir(exist_ok=True)
    rendezvous = rendezvous_arguments(output_dir)
    started = []
    for rank in range(ranks):
        own = ["--dist_world_size", ranks, "--dist_rank", rank, *rendezvous]
        own += ["--multiprocessing_distributed", "false"]
        command = argv + own if ranks > 1 else argv
        module = f"espnet2.bin.{task}_train"
        started.append(start(recorded, module, command, output_dir, kill_at, prepare))
    return Run.of(started, output_dir, check)


def rendezvous_arguments(folder):
    file = Path(folder, f"rendezvous.{uuid.uuid4().hex}").absolute()
    return ["--dist_backend", "gloo", "--dist_init_method", f"file://{file}"]


def recorded(module, argv, output_dir, kill_at=None, prepare=None):
    if prepare is not None:
        prepare()
    supply_transducer_loss()
    record(output_dir, kill_at)
    as_main(module, argv)
