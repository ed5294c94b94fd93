"""The work that is timed in fresh processes.

Our package is imported inside the functions, so that its imports are on the clock.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

import yaml

# What a process holds anyway when it asks for a sampler, on each route.
PYTHON_IMPORTS = ("espnet2.samplers.num_elements_batch_sampler",)
YAML_IMPORTS = ("espnet2.tasks.asr",)


def stock_numel(files: list[str], batch_bins: int) -> int:
    from espnet2.samplers.num_elements_batch_sampler import NumElementsBatchSampler

    return _first_batch(NumElementsBatchSampler(batch_bins, files))


def ours(name: str, number: int | None, files: list[str], **options: Any) -> int:
    """Start the public class `name`, and return its number of steps."""
    import espnet_batching

    logging.basicConfig(handlers=[logging.NullHandler()])
    return _first_batch(getattr(espnet_batching, name)(number, files, **options))


def _first_batch(sampler: Any) -> int:
    assert sampler.generate(1)[0]
    return len(sampler)


def from_yaml(files: list[str], config: dict[str, Any]) -> int:
    """What ESPnet's trainer does up to the first batch, less its dataset."""
    batches = training_loader(files, config, dataset=()).batch_sampler
    assert batches[0]
    return len(batches)


def training_loader(files: list[str], config: dict[str, Any], dataset: Any) -> Any:
    from espnet2.tasks.asr import ASRTask
    from espnet2.train.distributed_utils import DistributedOption

    class Task(ASRTask):
        @classmethod
        def build_dataset(cls, *args: Any, **kwargs: Any) -> Any:
            return dataset

    # A training logs at this level, and our line of figures takes time to measure.
    logging.basicConfig(level="INFO", handlers=[logging.NullHandler()], force=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.yaml")
        path.write_text(yaml.safe_dump({"use_preprocessor": False, **config}))
        args = Task.get_parser().parse_args(
            [
                f"--config={path}",
                f"--train_data_path_and_name_and_type={folder}/wav.scp,speech,sound",
                *(f"--train_shape_file={file}" for file in files),
            ]
        )
        return Task.build_iter_factory(args, DistributedOption(), "train").build_iter(1)
