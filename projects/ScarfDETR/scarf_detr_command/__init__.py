"""The ``scarf-detr`` command. Each subcommand is a module with ``add_arguments`` and ``run``.

Those modules import what is heavy as they run, so that help and mistakes are answered at once, and
so that an exported model needs no torch.
"""

import os
import sys
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Sequence
from typing import Any, NoReturn

from scarf_runtime.memory import reuse_freed_memory

from . import (
    align,
    check_data,
    compare,
    convert,
    demo,
    draw,
    evaluate,
    export,
    label,
    predict,
    profile,
    train,
    zoo,
)
from .console import TRACEBACK, plain_errors, without_passwords
from .loading import load_plugins

_COMMANDS = (
    demo,
    align,
    label,
    check_data,
    train,
    evaluate,
    compare,
    profile,
    predict,
    draw,
    export,
    convert,
    zoo,
)


def _tune_for_a_stream_of_images() -> None:
    # OpenMP's idle threads would spin on the cores that read and draw. It reads this as it loads.
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    reuse_freed_memory(of_any_size=True)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version  # slow to import

        print(f"scarf-detr {version('scarf-detr')}")
        parser.exit()


def _add_traceback(parser: ArgumentParser) -> None:
    why = "show where an error arose, for a bug report"
    parser.add_argument("--traceback", action="store_true", default=SUPPRESS, help=why)


def build_parser(words: Sequence[str] = ()) -> ArgumentParser:
    """Build the parser, whose messages hide the passwords in ``words``."""

    class Parser(ArgumentParser):
        def error(self, message: str) -> NoReturn:
            super().error(without_passwords(message, words))

    parser = Parser(prog="scarf-detr", description="Detect objects in visible + infrared images.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    _add_traceback(parser)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        why = "a Python file that registers parts of your own; may be repeated"
        command.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help=why)
        _add_traceback(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if argv is None else argv
    parser = build_parser(words)
    args, rest = parser.parse_known_args(words)
    if rest and (not hasattr(args, "opts") or rest[0].startswith("-")):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.opts = [*getattr(args, "opts", []), *rest]  # after a positional, argparse leaves them over
    is_ours = argv is None  # the process
    if is_ours and args.run in (predict.run, label.run, evaluate.run, profile.run):
        _tune_for_a_stream_of_images()
    elif is_ours and args.run is train.run:
        reuse_freed_memory(of_any_size=False)
    if "traceback" in args:
        os.environ[TRACEBACK] = "1"
    with plain_errors(words):
        load_plugins(args.plugin)
        args.run(args)
