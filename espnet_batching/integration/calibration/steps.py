"""The steps of ESPnet's trainers, as a rehearsal takes them."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from espnet2.train import trainer as standard
from espnet2.train.gan_trainer import GANTrainer
from torch.nn.utils.rnn import PackedSequence

from espnet_batching.memory.rehearsal import Rehearsal, loss_of
from espnet_batching.ranks import Ranks

# Each of these lets a step skip layers or their gradients, by chance or up to some
# step of the training. At these values, a step is the largest that it can be.
_SKIPPING = {
    "attn_branch_drop_rate": 0,
    "blockdrop_rate": 0,
    "layer_drop_rate": 0,
    "layerdrop": 0,
    "stochastic_depth_rate": 0,
    "freeze_encoder_steps": -1,
    "freeze_encoder_updates": -1,
    "freeze_finetune_updates": -1,
    "freeze_steps": -1,
}


def knows_trainer(trainer: type) -> bool:
    """Whether a trainer calls its model as one of the two that are rehearsed."""
    return all(
        next(base for base in trainer.__mro__ if loop in vars(base))
        in (standard.Trainer, GANTrainer)
        for loop in ("train_one_epoch", "validate_one_epoch")
    )


def rehearsal_of(
    task: Any,
    args: Namespace,
    model: torch.nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
) -> Rehearsal:
    _even_out_lstms(model)
    distributed = args.distributed
    loss: Any = _gan_losses if issubclass(task.trainer, GANTrainer) else _loss
    # As views of DDP's buckets, accumulated gradients take no memory of their own.
    in_buckets = distributed and args.gradient_as_bucket_view
    rehearsal = Rehearsal(
        model,
        partial(loss, args, model),
        optimizers,
        accumulate=args.accum_grad > 1 and not in_buckets,
        ranks=Ranks(distributed),
    )
    if distributed:
        # Both of ESPnet's hooks send a copy of each bucket in half precision.
        copies = 1.5 if args.ddp_comm_hook else 1
        rehearsal.reserved = int(rehearsal.gradients * copies)
    return rehearsal


def _even_out_lstms(model: torch.nn.Module) -> None:
    """Keep packed LSTMs on the CPU to the kernel that they nearly always use.

    For the odd batch whose lengths are all equal, torch switches to oneDNN's, which
    takes twice the memory. Planning for that would leave all others half empty.
    """
    onednn: Any = torch.backends.mkldnn
    before: list[bool] = []

    def enter(lstm: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        before.append(onednn.enabled)
        if inputs and isinstance(inputs[0], PackedSequence):
            onednn.enabled = False

    def leave(*_: Any) -> None:
        onednn.enabled = before.pop()

    for module in model.modules():
        if isinstance(module, torch.nn.LSTM) and module.weight_ih_l0.is_cpu:
            module.register_forward_pre_hook(enter)
            module.register_forward_hook(leave, always_call=True)


def _loss(args: Namespace, model: torch.nn.Module, batch: Any) -> torch.Tensor:
    _skip_nothing(model)
    with torch.autocast("cuda", enabled=args.use_amp, **standard.autocast_args):
        return loss_of(model, batch)


def _gan_losses(
    args: Namespace, model: torch.nn.Module, batch: Any
) -> Iterator[torch.Tensor]:
    _skip_nothing(model)
    inputs = {name: value for name, value in batch.items() if name != "utt_id"}
    for generator in (args.generator_first, not args.generator_first):
        # GANTrainer validates in full precision.
        with torch.autocast("cuda", enabled=args.use_amp and model.training):
            loss = loss_of(model, {**inputs, "forward_generator": generator})
        yield loss


def _skip_nothing(model: torch.nn.Module) -> None:
    """The rehearsal puts the attributes back when it ends."""
    for module in model.modules():
        for name, never in _SKIPPING.items():
            if isinstance(vars(module).get(name), int | float):
                setattr(module, name, never)
