"""Our additions to the command line and the YAML of ESPnet's trainers."""

import argparse
import functools
from collections.abc import Callable
from typing import Any

from espnet2.utils.nested_dict_action import NestedDictAction

from espnet_batching import options
from espnet_batching.errors import BatchingError
from espnet_batching.integration import seams
from espnet_batching.integration.usage import STREAM, uses_plugin

_MAPPINGS = {
    "batch_conf": "Options of batch_type 'budget' or 'bucket', e.g. oversize=keep",
    "valid_batch_conf": "Like --batch_conf, for validation",
    "collate_conf": "Options for padding and cropping the utterances of a batch",
}
_NUMBERS = ("batch_bins", "valid_batch_bins", "batch_size", "valid_batch_size")


def get_parser(original: Callable[..., Any], task: type) -> argparse.ArgumentParser:
    """Wraps ``AbsTask.get_parser``."""
    parser: argparse.ArgumentParser = original(task)
    actions = {action.dest: action for action in parser._actions}
    group = parser.add_argument_group("espnet_batching related")
    for name, text in _MAPPINGS.items():
        if name in actions:
            seams.note_moved(f"--{name}")
            return parser
        # With any other default, the option would show in a stock run's config.yaml.
        group.add_argument(
            f"--{name}", action=NestedDictAction, default=argparse.SUPPRESS, help=text
        )
    for name, action in actions.items():
        if name in ("iterator_type", "valid_iterator_type") and action.choices:
            action.choices = [*action.choices, STREAM]
        if name in _NUMBERS and callable(action.type):
            action.type = _deferring(action.type)
    seams.wrap(parser, "parse_known_args", _settling_numbers(parser, actions))
    return parser


def _deferring(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    """Keep text such as ``16e6`` until it is known whether the run is ours."""

    @functools.wraps(kind, updated=())
    def convert(text: str) -> Any:
        try:
            return kind(text)
        except ValueError:
            return text

    return convert


def _settling_numbers(
    parser: argparse.ArgumentParser, actions: dict[str, Any]
) -> Callable[..., Any]:
    def parse(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        parsed, unknown = original(*args, **kwargs)
        for name in _NUMBERS:
            value = getattr(parsed, name, None)
            if uses_plugin(parsed) and value is not None:
                try:
                    setattr(parsed, name, options.convert(value, int, name))
                except BatchingError as error:
                    parser.error(str(error))
            elif isinstance(value, str):
                kind = actions[name].type.__name__
                parser.error(f"argument --{name}: invalid {kind} value: {value!r}")
        return parsed, unknown

    return parse
