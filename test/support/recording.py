"""Records, inside a training process, every batch that reaches the model."""

import math
import os
import pickle
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from support.corpora import TOKENS


@dataclass
class Batch:
    phase: str  # "train", "valid", "att_plot", or "other" outside the trainer's loops.
    epoch: int | None
    rank: int
    keys: tuple[str, ...]
    tensors: dict  # NumPy copies of the model's arguments.

    @property
    def shapes(self):
        return {name: tensor.shape for name, tensor in self.tensors.items()}

    def bins(self, *names):
        """The padded size of these tensors, as the corpus's shape files count it."""
        return sum(
            math.prod(self.shapes[name]) * (len(TOKENS) if "text" in name else 1)
            for name in names
        )


def record(folder, kill_at=None):
    """From now on, append each batch to a file in `folder`.

    With `kill_at=(epoch, step)`, the process kills itself at that training step.
    """
    import torch
    from espnet2.train.abs_espnet_model import AbsESPnetModel

    now = {"phase": "other", "epoch": None, "step": 0}
    _follow_trainers(now)

    def receive(model, *args, **batch):
        now["step"] += 1
        if now["phase"] == "train" and (now["epoch"], now["step"]) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        tensors = {k: v.numpy().copy() for k, v in batch.items() if torch.is_tensor(v)}
        keys = tuple(batch.get("utt_id", now.get("keys", ())))
        with open(Path(folder, f"received.{rank}"), "ab") as file:
            pickle.dump(Batch(now["phase"], now["epoch"], rank, keys, tensors), file)
        return torch.nn.Module.__call__(model, *args, **batch)

    AbsESPnetModel.__call__ = receive


def collect(folder):
    """Take the recorded batches out of `folder`, rank by rank."""
    batches = []
    for path in sorted(Path(folder).glob("received.*")):
        with path.open("rb") as file:
            while file.peek(1):
                batches.append(pickle.load(file))
        path.unlink()
    return batches


def _follow_trainers(now):
    from espnet2.train.reporter import Reporter

    def follow(owner, name, position):
        original = getattr(owner, name)

        def followed(self, *args, **kwargs):
            now.update(position(self, *args))
            return original(self, *args, **kwargs)

        setattr(owner, name, followed)

    def espnet(reporter, phase, *_):
        return {"phase": phase, "epoch": reporter.get_epoch(), "step": 0}

    def lightning(phase):
        return lambda strategy, batch, index, *_: {
            "phase": phase,
            "epoch": strategy.lightning_module.current_epoch + 1,
            "step": index,
            "keys": batch[0],  # ESPnet3 does not pass them on to the model.
        }

    follow(Reporter, "observe", espnet)
    if "lightning" in sys.modules:
        from lightning.pytorch.strategies import Strategy

        follow(Strategy, "training_step", lightning("train"))
        follow(Strategy, "validation_step", lightning("valid"))
