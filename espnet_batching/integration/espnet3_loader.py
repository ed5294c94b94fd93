"""Serves ``iter_factory.batches.type`` in ESPnet3's data loader builder.

The builder would list the sampler on several GPUs, and drop the batches at the end
that do not divide among them.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from espnet2.iterators.sequence_iter_factory import SequenceIterFactory
from hydra.utils import get_object, instantiate
from omegaconf import OmegaConf

from espnet_batching.errors import BatchingError
from espnet_batching.integration import batch_sampler, factory, seams, usage
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.request import Request


def install(module: ModuleType) -> None:
    batch_sampler.wrap_builder(module)
    seams.expect(module, "EpochSyncIterator")
    seams.wrap(
        module.DataLoaderBuilder,
        "_build_iter_factory",
        _build_loader,
        ["factory_config", "dataset", "mode", "batch_distribution"],
    )


def _build_loader(
    original: Callable[..., Any],
    builder: Any,
    factory_config: dict[str, Any],
    dataset: Any = None,
    mode: str = "train",
    batch_distribution: str = "per_gpu",
) -> Any:
    name = (factory_config.get("batches") or {}).get("type", "")
    if usage.is_ours(name):
        _check(builder, factory_config, name)
    if not usage.plans_epochs(name):
        return original(builder, factory_config, dataset, mode, batch_distribution)
    from espnet3.components.data.dataloader import EpochSyncIterator

    config = dict(factory_config)
    request = _request(builder.config, config.pop("batches"), mode, batch_distribution)
    if request.train and not config.get("shuffle", True):
        request = dataclasses.replace(
            request, train=False, valid_batch_conf=request.batch_conf
        )
    built = instantiate(
        config,
        builder.dataset if dataset is None else dataset,
        batches=BATCH_TYPES[name].from_request(request),
    )
    factory.announcing_epochs(factory.following_the_plan(built))
    # Lightning counts epochs from 0, and ESPnet2's factories from 1.
    return EpochSyncIterator(partial(built.build_iter, builder.epoch + 1))


def _check(builder: Any, factory_config: dict[str, Any], name: str) -> None:
    seams.require_known_espnet()
    target = factory_config.get("_target_", "")
    kind = get_object(target)
    if not (isinstance(kind, type) and issubclass(kind, SequenceIterFactory)):
        raise BatchingError(
            f"{target} forms its own batches, so it cannot use batches.type '{name}'. "
            f"Set iter_factory._target_ to {SequenceIterFactory.__module__}."
            "SequenceIterFactory, or batches.type to one of ESPnet's own."
        )
    usage.check_keeps_batches(name, factory_config.get("shuffle_within_batch", False))
    for part in getattr(builder.dataset, "datasets", ()):
        shards = getattr(part, "total_shards", None)
        if shards not in (None, 1) and usage.plans_epochs(name):
            raise BatchingError(
                f"batches.type '{name}' deals the whole corpus to the ranks itself, so "
                f"it cannot use a dataset with total_shards {shards}. Set that to 1."
            )


def _request(config: Any, batches: Any, mode: str, distribution: str) -> Request:
    """Translate an experiment into what ESPnet2's trainers would ask."""
    fields = batch_sampler.request_fields(batches)
    fields |= factory.ranks(torch.distributed.is_initialized())
    per_gpu = distribution == "per_gpu"
    conf = fields["batch_conf"] = {"per_gpu": per_gpu, **fields["batch_conf"]}
    if conf["per_gpu"] != per_gpu:
        raise BatchingError(
            f"batch_conf.per_gpu is {conf['per_gpu']}, but batch_distribution is "
            f"'{distribution}'. Remove per_gpu: in ESPnet3, batch_distribution decides."
        )
    if mode != "train":
        training = _section(config, "dataloader.train.iter_factory.batches")
        fields["batch_conf"] = batch_sampler.request_fields(training)["batch_conf"]
        fields["valid_batch_conf"] = conf
    preprocessor = _section(config, "dataset.preprocessor")
    espnet2 = {
        "accum_grad": OmegaConf.select(config, "trainer.accumulate_grad_batches"),
        "preprocessor_conf": preprocessor
        | _section(config, "dataset.preprocessor.train"),
    }
    return Request.from_config(espnet2, mode == "train", **fields)


def _section(config: Any, path: str) -> Any:
    node = OmegaConf.select(config, path)
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_dict(node) else {}
