"""What commands print: progress to standard output and log.txt, and errors in one message."""

import logging
import os
import shlex
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scarf_runtime.addresses import printable, public_name
from scarf_runtime.errors import InputError
from scarf_runtime.progress import has_bar

_LOGGERS = ("scarf_detr", "scarf_runtime")
TRACEBACK = "SCARF_DETR_TRACEBACK"  # a variable, so that it reaches every process of a job


class _Console(logging.StreamHandler):
    """Writes above the progress bar, which replaces sys.stdout, and leaves routine lines to it."""

    def __init__(self, use_stderr: bool):
        super().__init__()
        self._use_stderr = use_stderr

    def emit(self, record: logging.LogRecord) -> None:
        if not (has_bar() and getattr(record, "is_routine", False)):
            self.stream = sys.stderr if self._use_stderr else sys.stdout
            super().emit(record)


class _LogFile(logging.FileHandler):
    """Warns once and stops logging if the file cannot be written, as on a full disk."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(error := sys.exception(), OSError):
            return super().handleError(record)
        self.addFilter(lambda _: False)
        message = f"{self.baseFilename} could not be written ({error.strerror}), so it ends here."
        print(f"warning: {printable(message)}", file=sys.stderr)


def without_passwords(message: str, words: Sequence[str]) -> str:
    """A message that may quote a command line's ``words``, in which an address may be misplaced."""
    for word in sorted(words, key=len, reverse=True):
        value = word.partition("=")[2] if word.startswith("--") else word
        if (shown := public_name(value)) != printable(value):
            message = message.replace(value, shown).replace(str(Path(value)), shown)
    return printable(message)


def _show_traceback(words: Sequence[str]) -> None:
    if os.getenv(TRACEBACK):
        print(without_passwords(traceback.format_exc(), words), file=sys.stderr)


@contextmanager
def plain_errors(words: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, ImportError) as error:
        _show_traceback(words)
        print(f"error: {without_passwords(str(error), words)}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        _show_traceback(words)
        raise SystemExit(130) from None


def log_to_console(is_main_process: bool = True, use_stderr: bool = False) -> None:
    handler = _Console(use_stderr)
    handler.setLevel(logging.INFO if is_main_process else logging.ERROR)
    for name in _LOGGERS:
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [handler], False
    # It logs a traceback for every exception, and then raises it anyway.
    logging.getLogger("detectron2.engine.train_loop").disabled = True


def log_to_file(path: Path) -> None:
    """The file is opened with the first line, by when the run has made its folder its own."""
    handler = _LogFile(path, encoding="utf-8", delay=True, errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    for name in _LOGGERS:
        logging.getLogger(name).addHandler(handler)


def next_step(*words: object) -> str:
    """A command's last line, which names the command that takes its output."""
    return printable(f"Next: scarf-detr {shlex.join(map(str, words))}")
