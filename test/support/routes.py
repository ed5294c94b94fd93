"""The ways to start a training, other than one `*_train` process for each rank."""

import os
import socket
from pathlib import Path

from support.processes import as_main, start
from support.recording import record
from support.training import Run, recorded


def on_lightning_ranks(function, *args, output_dir, ranks, check=True):
    """Run `function(*args)` on each rank, launched from outside as torchrun does."""
    Path(output_dir).mkdir(exist_ok=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    started = [
        start(_lightning_rank, rank, ranks, port, output_dir, function, args)
        for rank in range(ranks)
    ]
    return Run.of(started, output_dir, check)


def _lightning_rank(rank, ranks, port, output_dir, function, args):
    import lightning  # noqa: F401 (so that the recording follows its loops)

    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ.update(LOCAL_RANK=str(rank), NODE_RANK="0", WORLD_SIZE=str(ranks))
    record(output_dir)
    function(*args)


def espnet3_train(config):
    from espnet3.systems.base.training import train
    from omegaconf import OmegaConf

    train(OmegaConf.create(config))


def spawn_workers(argv):
    from support.cpu_task import CpuTask

    CpuTask.main(cmd=argv)


def without_plugin(stock_argv, output_dir, decode_argv, budget_argv):
    """For a new interpreter with the hook off: train, decode, and then register."""
    import sys

    recorded("espnet2.bin.asr_train", stock_argv, output_dir)
    as_main("espnet2.bin.asr_inference", decode_argv)
    print("plugin imported:", "espnet_batching" in sys.modules)

    import espnet_batching

    espnet_batching.register()
    espnet_batching.register()
    as_main("espnet2.bin.asr_train", budget_argv)
