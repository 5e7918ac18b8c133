"""The files of one evaluation, which replace an earlier evaluation's and never a user's."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha1
from pathlib import Path

from scarf_runtime.errors import InputError
from scarf_runtime.output_directory import OutputDirectory

from .benchmark import MIXES_FILE, RESULT_FILE
from .scored import SCORED_FILE

FAULT_FILE, REPORT_FILE = "fault_benchmark.json", "report.html"
_GROUP = "evaluation"
_LEGACY_LEDGER = "evaluation_files.json"  # of releases 0.3 to 0.6: {name: its SHA-1, or null}


def result_file(mode: str) -> str:
    return f"results_{mode}.json"


class ScoreFolder:
    """The constructor raises if a file that we did not write, or that was edited, is in the way.

    Args:
        names: of the files that will be written, beside those of ``Benchmark.save``.
        inputs: files that are kept, even if an earlier evaluation wrote them.
    """

    def __init__(self, path: str | Path, names: Sequence[str], inputs: Iterable[str] = ()):
        self.path, self._names = Path(path), [RESULT_FILE, MIXES_FILE, SCORED_FILE, *names]
        self._inputs = {Path(name).resolve() for name in inputs}
        self._find_replaceable_files(OutputDirectory(self.path))

    def _find_legacy_files(self, directory: OutputDirectory) -> list[str]:
        """Return the unchanged files of an evaluation by a release up to 0.6."""
        digests: dict[str, str | None] = {}
        has_scores = all((self.path / name).exists() for name in (RESULT_FILE, MIXES_FILE))
        if (self.path / _LEGACY_LEDGER).exists():
            digests = json.loads((self.path / _LEGACY_LEDGER).read_bytes()) | {_LEGACY_LEDGER: None}
        elif has_scores and not directory.has_ledger:  # release 0.2 kept no record
            digests = dict.fromkeys([*self._names, FAULT_FILE, REPORT_FILE])
        return [
            name
            for name, digest in digests.items()
            if name == Path(name).name
            and (self.path / name).is_file()
            and digest in (None, sha1((self.path / name).read_bytes()).hexdigest())
        ]

    def _find_replaceable_files(self, directory: OutputDirectory) -> list[str]:
        """Return an earlier evaluation's files, and raise if any other file is in the way."""
        owned_names = filter(directory.owns, directory.list_files(_GROUP))
        replaceable_names = [
            name
            for name in (*owned_names, *self._find_legacy_files(directory))
            if (self.path / name).resolve() not in self._inputs
        ]
        for name in self._names:
            if (self.path / name).exists() and name not in replaceable_names:
                raise InputError(
                    f"{self.path / name} was not written by an evaluation, or was changed since. "
                    "Move it, or choose another folder."
                )
        return replaceable_names

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a directory to write to. The earlier evaluation is kept unless that succeeds."""
        directory = OutputDirectory(self.path)
        with directory.stage_files(_GROUP) as staging_path:
            yield staging_path
            obsolete_names = self._find_replaceable_files(directory)
            for name in self._find_legacy_files(directory):
                directory.register_file(name, _GROUP)
            directory.remove_files(obsolete_names)
