"""Plain torch models with known ways of using memory, and their training loop."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from support.live_tensors import LiveTensors

WIDTH = 16


class Framewise(nn.Module):
    """Linear in the frames. The others add `extra` to its loss."""

    def __init__(self, hidden=64):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(WIDTH, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh()
        )

    def forward(self, speech, text):
        hidden = self.layers(speech)
        return hidden.square().mean() + self.extra(hidden, text)

    def extra(self, hidden, text):
        return 0


class Attention(Framewise):
    def extra(self, hidden, text):
        return (hidden @ hidden.mT).softmax(-1).square().mean()


class Joint(Framewise):
    """Frames times tokens, as in a transducer."""

    def extra(self, hidden, text):
        return (hidden[:, :, None] + text[:, None, :, :1]).tanh().mean()


class Contrastive(Framewise):
    """Grows with the square of the batch size, which no cost term does."""

    def extra(self, hidden, text):
        frames = hidden[:, :20].flatten(1)
        return (frames[None] - frames[:, None]).tanh().mean()


class Blockwise(Framewise):
    """Pads to whole blocks, so its memory is a staircase."""

    def extra(self, hidden, text):
        padded = nn.functional.pad(hidden, (0, 0, 0, -hidden.shape[1] % 128))
        return padded.repeat(1, 1, 4).tanh().mean()


@dataclass
class Utterances:
    lengths: dict
    device: str = "cpu"

    @classmethod
    def draw(cls, count=3000, device="cpu"):
        random = np.random.default_rng(0)
        speech = random.integers(20, 300, count)
        text = 1 + (speech * random.uniform(0.03, 0.09, count)).astype(int)
        return cls({"speech": speech, "text": text}, device)

    def make_batch(self, rows):
        return {
            name: torch.randn(len(rows), column[rows].max(), WIDTH, device=self.device)
            for name, column in self.lengths.items()
        }


def step_peaks(model, optimizer, utterances, batches, accumulate=1):
    """Train on the batches; the peak of each step by the independent count."""
    peaks = []
    with LiveTensors().count(*model.parameters()) as live:
        for step, rows in enumerate(batches, 1):
            batch = utterances.make_batch(rows)
            model(**batch).backward()
            if step % accumulate == 0:
                optimizer.step()
                optimizer.zero_grad()
            del batch
            peaks.append(live.restart())
    return np.array(peaks)


def calibrate_as_rank(rank, folder):
    """One of two ranks, of which the second needs more memory and has less."""
    from espnet_batching.memory import calibrate

    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/rendezvous", world_size=2, rank=rank
    )
    model, utterances = (Attention if rank else Framewise)(), Utterances.draw(500)
    limit = "12MiB" if rank else "20MiB"
    arguments = utterances.make_batch, utterances.lengths, limit
    result = calibrate(
        model, *arguments, distributed=True, path=folder / f"{rank}.json"
    )
    print("RESULT", result)
