"""Detectron2's event writers, with a failed write reported as one message that names the file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.utils.events import EventWriter, JSONWriter, TensorboardXWriter

from scarf_runtime.files import writing

from .run_files import growing_file


class CheckedWriter(EventWriter):
    """Wraps the writer of ``path``, and raises InputError in place of OSError."""

    def __init__(self, path: Path, create_writer: Callable[[], EventWriter]):
        self._path = path
        with writing(path):
            self._writer = create_writer()

    def write(self) -> None:
        with writing(self._path):
            self._writer.write()

    def close(self) -> None:
        with writing(self._path):
            self._writer.close()


def build_default_writers(directory: Path) -> list[EventWriter]:
    metrics_path = growing_file(directory, "metrics.json")
    return [
        CheckedWriter(metrics_path, lambda: JSONWriter(str(metrics_path))),
        CheckedWriter(directory / "events.out.*", lambda: TensorboardXWriter(str(directory))),
    ]


@contextmanager
def suppress_tensorboard_tracebacks() -> Iterator[None]:
    """TensorBoard's thread prints a traceback for an OSError that its next call raises again."""
    previous_hook = threading.excepthook

    def handle_exception(args: threading.ExceptHookArgs) -> None:
        is_tensorboard = type(args.thread).__module__.startswith("tensorboard.")
        if not (is_tensorboard and isinstance(args.exc_value, OSError)):
            previous_hook(args)

    threading.excepthook = handle_exception
    try:
        yield
    finally:
        threading.excepthook = previous_hook
