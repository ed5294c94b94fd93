"""Registers espnet_batching as soon as ESPnet's batching code has been imported.

``espnet_batching.pth`` runs this at every start of the interpreter. So it stands
outside the package, and imports only what the interpreter has loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

WATCHED = (
    "espnet2.samplers.build_batch_sampler",
    "espnet2.tasks.abs_task",
    "espnet3.components.data.dataloader",
)


class Watcher:
    """Leaves the finding to the other finders, and acts once a module has run."""

    def find_spec(
        self,
        name: str,
        path: "Sequence[str] | None" = None,
        target: "ModuleType | None" = None,
    ) -> "ModuleSpec | None":
        if name not in WATCHED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class Loader:
    """A module's own loader, followed by the registration."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        self._loader.exec_module(module)
        try:
            from espnet_batching.integration.registration import extend

            extend(module)
        except Exception as error:
            # A broken install of ours must not stop runs that do not use it.
            print(f"espnet_batching is not loaded: {error!r}", file=sys.stderr)


def install() -> None:
    """Start watching, unless ``ESPNET_BATCHING_AUTOLOAD=0``."""
    if os.environ.get("ESPNET_BATCHING_AUTOLOAD") == "0":
        return
    # In a virtual environment, Python reads each .pth file more than once.
    if not any(isinstance(finder, Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, Watcher())
