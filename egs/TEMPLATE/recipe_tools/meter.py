"""Run one of ESPnet's trainers, and write what each epoch took to meter.json.

./run.sh --train_with "recipe_tools.meter --memory"
"""

import argparse
import json
import resource
import runpy
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from espnet2.train.trainer import Trainer

from espnet_batching.integration.seams import require_known_espnet, wrap


def tensor_meter(model: Any, optimizers: Any) -> Any:
    # Imported late, so that a run without --memory holds none of it.
    from espnet_batching.memory.meter import PeakMeter, device_of

    return PeakMeter(device_of(model), model, optimizers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--memory", action="store_true", help="measure tensors too; slows the run"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    epochs: list[dict[str, float | None]] = []

    def train(original: Any, *positional: Any, **given: Any) -> Any:
        meter = args.memory and tensor_meter(given["model"], given["optimizers"])
        start = time.process_time()
        with meter or nullcontext():
            result = original(*positional, **given)
        epochs.append(
            {
                "cpu_seconds": time.process_time() - start,
                "steps": given["reporter"].count,
                "tensor_bytes": meter.peak if meter else None,
            }
        )
        return result

    def run(original: Any, *positional: Any, **given: Any) -> None:
        original(*positional, **given)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        path = Path(given["trainer_options"].output_dir, "meter.json")
        path.write_text(json.dumps({"resident_bytes": resident, "epochs": epochs}))

    wrap(Trainer, "train_one_epoch", train, ["model", "optimizers", "reporter"])
    wrap(Trainer, "run", run, ["trainer_options"])
    require_known_espnet()
    sys.argv = args.command
    runpy.run_module(args.command[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
