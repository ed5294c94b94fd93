"""Adds our batch types and options to ESPnet."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from espnet_batching.integration import seams

# For each of ESPnet's modules, the one of ours whose install() wraps it.
_WRAPPED_BY = {
    "espnet2.samplers.build_batch_sampler": "batch_sampler",
    "espnet2.tasks.abs_task": "task",
    "espnet3.components.data.dataloader": "espnet3_loader",
}


def register() -> None:
    """Make ESPnet know our batch types. Calling it again does nothing.

    The start-up hook does this by itself. A call is needed only where the hook is
    turned off, or where the package is on ``PYTHONPATH`` without being installed.

    >>> register()
    >>> from espnet2.samplers.build_batch_sampler import BATCH_TYPES
    >>> "budget" in BATCH_TYPES
    True
    """
    for name in _WRAPPED_BY:
        # ESPnet 202511 has no espnet3.
        if not name.startswith("espnet3") or find_spec("espnet3"):
            extend(import_module(name))


def extend(module: ModuleType) -> None:
    """Wire the plugin into one of the ESPnet modules that the hook watches."""
    name = f"{__package__}.{_WRAPPED_BY[module.__name__]}"
    try:
        import_module(name).install(module)
    except (ImportError, AttributeError) as error:
        seams.note_moved(f"{module.__name__} ({error})")
