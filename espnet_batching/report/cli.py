"""The command line. It imports nothing heavy until a command runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from espnet_batching import __version__
from espnet_batching.errors import BatchingError

REPORT_EXAMPLES = """\
  espnet-batching report exp/asr_stats_raw_bpe5000 --config conf/train_asr.yaml
  espnet-batching report speech_shape text_shape.bpe --batch_bins 16e6 --world_size 4
  espnet-batching report exp/asr_train/config.yaml --html report.html
"""
MIGRATE_EXAMPLES = """\
  espnet-batching migrate conf/train_asr.yaml exp/asr_stats_raw_bpe5000
  espnet-batching migrate conf/train_asr.yaml speech_shape text_shape.bpe --json
  espnet-batching migrate exp/asr_train/config.yaml
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `espnet-batching`, and return its exit status."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.version:
        print(_versions())
        return 0
    if args.command is None:
        parser.error("choose a command: report or migrate")
    try:
        from espnet_batching.report import commands

        getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (BatchingError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _versions() -> str:
    try:
        espnet = f"ESPnet {metadata.version('espnet')}"
    except metadata.PackageNotFoundError:
        espnet = "ESPnet is not installed"
    if any(type(f).__module__ == "_espnet_batching_hook" for f in sys.meta_path):
        hook = "active: ESPnet's programs know our batch types"
    else:
        hook = (
            "not active: unset ESPNET_BATCHING_AUTOLOAD, install the package with "
            "pip, or call espnet_batching.register()"
        )
    return f"espnet-batching {__version__}\n{espnet}\nThe import hook is {hook}"


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="espnet-batching",
        description="See what your batches cost before you train. Needs only the "
        "shape files.",
        epilog=f"examples:\n{REPORT_EXAMPLES}{MIGRATE_EXAMPLES}",
        formatter_class=layout,
    )
    parser.add_argument(
        "--version",
        action="store_true",
        help="show our version and ESPnet's, and whether the import hook is active",
    )
    commands = parser.add_subparsers(dest="command", title="commands")

    def add_command(name: str, text: str, examples: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            epilog=f"examples:\n{examples}",
            formatter_class=layout,
        )

    report = add_command(
        "report", "compare the configured batch type with budget", REPORT_EXAMPLES
    )
    report.add_argument(
        "--config", type=Path, metavar="YAML", help="the training config"
    )
    _add_shared(report)
    report.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a self-contained page"
    )
    report.add_argument(
        "--plot", type=Path, metavar="FILE.png", help="also draw the plots in one image"
    )

    migrate = add_command(
        "migrate", "print the lines that switch a config to budget", MIGRATE_EXAMPLES
    )
    migrate.add_argument(
        "config", type=Path, metavar="YAML", help="the training config; only read"
    )
    _add_shared(migrate)
    return parser


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="SHAPE_FILE",
        help="the training's shape files in its order, or a stats folder; an "
        "experiment's config.yaml needs neither",
    )
    command.add_argument(
        "--batch_bins", metavar="N", help="in place of the config's, as in 16e6"
    )
    command.add_argument(
        "--world_size",
        metavar="W",
        help="the number of GPUs (default: the experiment's, or 1)",
    )
    command.add_argument(
        "--fold_length",
        action="append",
        metavar="N",
        help="for batch_type folded, once for each shape file (default: the "
        "config's, or the recipes' usual ones)",
    )
    command.add_argument(
        "--json", action="store_true", help="print the figures as JSON, for scripts"
    )
