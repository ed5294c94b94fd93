"""What `report` and `migrate` do, from parsed arguments to output."""

import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least
from espnet_batching.report.job import Job, describe_job
from espnet_batching.report.progress import Announce, progress

# The other modules import torch, which takes seconds: a wrong argument is refused,
# and the progress shows, before that.
if TYPE_CHECKING:
    from espnet_batching.report.comparison import Comparison
    from espnet_batching.report.training import Training

_IMAGE_FORMATS = (".png", ".svg", ".pdf")


def report(args: Namespace) -> None:
    job = _job(args)
    _check_target("--html", args.html, (".html", ".htm"))
    _check_target("--plot", args.plot, _IMAGE_FORMATS)
    with _training(job) as (training, announce):
        from espnet_batching.report import comparison, output

        batch_bins = job.config["batch_bins"] if args.batch_bins else None
        result = comparison.compare(training, batch_bins, announce)
        files = _pictures(result, args, announce) if args.html or args.plot else {}
    for path, content in files.items():
        _write(path, content)
    (output.print_report_json if args.json else output.print_report)(result)


def migrate(args: Namespace) -> None:
    with _training(_job(args)) as (training, announce):
        from espnet_batching.report import migration, output

        result = migration.migrate(training, announce)
    (output.print_migration_json if args.json else output.print_migration)(result)


def _job(args: Namespace) -> Job:
    bins = args.batch_bins
    return describe_job(
        args.paths,
        args.config,
        args.world_size,
        batch_bins=None if bins is None else at_least(bins, 1, "--batch_bins"),
        fold_length=args.fold_length,
    )


@contextmanager
def _training(job: Job) -> Iterator[tuple["Training", Announce]]:
    # The samplers would warn again for each plan that is tried.
    logger = logging.getLogger("espnet_batching")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with progress() as announce, chdir(job.root):
            announce("Loading ESPnet")
            from espnet_batching.report.training import Training

            announce("Reading the shape files")
            yield Training(job), announce
    finally:
        logger.setLevel(level)


def _pictures(
    result: "Comparison", args: Namespace, announce: Announce
) -> dict[Path, bytes]:
    from espnet_batching.report import page, plots

    panels = plots.panels(result, list(result.trade(announce)))
    announce("Drawing")
    files = {}
    if args.html:
        files[args.html] = page.render_page(result, panels)
    if args.plot:
        files[args.plot] = plots.render(panels, args.plot.suffix[1:].lower())
    return files


def _check_target(option: str, path: Path | None, suffixes: tuple[str, ...]) -> None:
    """The suffix also keeps a slip such as `--html train.yaml` from costing a file."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise BatchingError(
            f"{option} needs a file whose name ends in {' or '.join(suffixes)}, not "
            f"{str(path)!r}."
        )
    if not path.parent.is_dir():
        raise BatchingError(
            f"{option} {path}: the folder {path.parent} does not exist."
        )


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
