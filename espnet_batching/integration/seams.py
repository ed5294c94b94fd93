"""Wraps ESPnet's functions in place, and notices when one has changed."""

import functools
import inspect
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any

from espnet_batching.errors import BatchingError

SUPPORTED = ("202511", "202611")

_moved: list[str] = []


def wrap(
    owner: Any,
    name: str,
    wrapper: Callable[..., Any],
    parameters: Iterable[str] = (),
) -> None:
    """Send calls of ``owner.name`` to ``wrapper(original, *args, **kwargs)``.

    ``owner`` is a module, a class or an instance. Methods and class methods of a
    class are unbound on both sides: the wrapper receives ``self`` or ``cls``, and
    passes it on to ``original``. Applying the same wrapper again does nothing.

    If the function is gone, lacks one of ``parameters``, or has more than the wrapper
    takes, it is left alone so that stock runs work, and :func:`require_known_espnet`
    fails from then on.

    >>> class Task:
    ...     @classmethod
    ...     def double(cls, x):
    ...         return 2 * x
    >>> wrap(Task, "double", lambda original, cls, x: original(cls, x) + 1, ["x"])
    >>> Task.double(4)
    9
    """
    if not expect(owner, name, parameters):
        return
    found = inspect.getattr_static(owner, name) if inspect.isclass(owner) else None
    if isinstance(found, classmethod | staticmethod):
        original, bind = found.__func__, type(found)
    else:
        original, bind = getattr(owner, name), None
    applied = getattr(original, "_batching_wrappers", ())
    if wrapper in applied:
        return
    try:
        inspect.signature(wrapper).bind(
            original, *inspect.signature(original).parameters
        )
    except TypeError:
        return note_moved(name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    wrapped._batching_wrappers = (*applied, wrapper)  # type: ignore[attr-defined]
    setattr(owner, name, bind(wrapped) if bind else wrapped)


def expect(owner: Any, name: str, parameters: Iterable[str] = ()) -> bool:
    """Whether ``owner.name`` takes these parameters. If not, that is remembered."""
    function = getattr(owner, name, None)
    if callable(function) and set(parameters) <= set(
        inspect.signature(function).parameters
    ):
        return True
    note_moved(name)
    return False


def note_moved(name: str) -> None:
    """Remember that this part of ESPnet is not as we know it."""
    if name not in _moved:
        _moved.append(name)


def require_known_espnet() -> None:
    """Stop a run that uses the plugin where it could be wired in only in part."""
    if not _moved:
        return
    try:
        installed = f"ESPnet {metadata.version('espnet')}"
    except metadata.PackageNotFoundError:
        installed = "This ESPnet"
    raise BatchingError(
        f"espnet_batching supports ESPnet {' and '.join(SUPPORTED)}. {installed} has "
        f"changed {', '.join(_moved)}. Install a supported release, or use a stock "
        "batch_type without batch_conf and collate_conf."
    )
