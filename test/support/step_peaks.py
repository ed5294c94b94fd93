"""The peak of every step of an ESPnet training, by the count of live tensors."""

import json
import re

import numpy as np

from support.live_tensors import LiveTensors


def counted(batches, live, peaks):
    """Pass on a loader's batches, and append each step's peak to `peaks`."""
    live.restart()
    for batch in batches:
        yield batch
        peaks.append(live.restart())


def follow_steps():
    """For `support.train(prepare=...)`: count from the start, DDP's buckets too."""
    from espnet2.train.gan_trainer import GANTrainer
    from espnet2.train.trainer import Trainer

    live = LiveTensors().__enter__()

    def follow(trainer, loop, phase):
        original = vars(trainer)[loop].__func__

        def followed(cls, iterator, **kwargs):
            print(f"PEAKS before {[live.peak]}", flush=True)
            peaks = []
            result = original(cls, iterator=counted(iterator, live, peaks), **kwargs)
            print(f"PEAKS {phase} {peaks}", flush=True)
            return result

        setattr(trainer, loop, classmethod(followed))

    for trainer in (Trainer, GANTrainer):
        follow(trainer, "train_one_epoch", "train")
        follow(trainer, "validate_one_epoch", "valid")


def peaks_of(run, phase):
    """Of all ranks and epochs. The phase "before" covers the calibration."""
    found = re.findall(rf"PEAKS {phase} (\[.*\])", run.log)
    return np.array([peak for line in found for peak in json.loads(line)])
