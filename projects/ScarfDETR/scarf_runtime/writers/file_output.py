"""The output of a run on files, which has an end, and which a rerun resumes."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..errors import InputError
from ..output_directory import OutputDirectory
from ..result import Result
from .detections import read_frames
from .input_overlap import reject_output_among_sources, reject_outputs_over_inputs
from .legacy_results import find_legacy_results
from .result_files import IMAGES_NAME, OutputOptions, ResultFiles, get_picture_name

_GROUP = "prediction"


class FileOutput:
    """Earlier results stay until there is a new one to write.

    Args:
        run_settings: an interrupted run with the same settings is resumed, unless ``force``.
        force: replace the results of an earlier run on files.

    Attributes:
        resumed_frame_count: the frames that the interrupted run has finished.
        first_track_id: one that none of those frames uses.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        options: OutputOptions,
        run_settings: Mapping[str, str],
        force: bool,
    ):
        self._directory, self._options, self._run_settings = directory, options, run_settings
        self._force = force
        self._files: ResultFiles | None = None
        self._is_resuming = not force and directory.unfinished_run == run_settings
        self._legacy_names = [] if directory.has_ledger else find_legacy_results(directory.path)
        self._earlier_names = [*directory.list_files(_GROUP), *self._legacy_names]
        self._continued_name, self.resumed_frame_count, self.first_track_id = "", 0, 1
        if self._is_resuming:
            self._find_finished_frames()

    def _find_finished_frames(self) -> None:
        directory = self._directory
        name = next((name for name in self._earlier_names if name.endswith(".json")), None)
        if name is None:
            return
        if not directory.owns(name):
            self._is_resuming = False
            return
        self._continued_name = name
        has_images = IMAGES_NAME in self._options.list_names()
        for frame in read_frames(directory.path / name):
            if has_images and not (directory.path / get_picture_name(frame["key"])).exists():
                break  # pictures lag the detections
            self.resumed_frame_count += 1
            for detection in frame["detections"] or ():
                self.first_track_id = max(self.first_track_id, detection.get("id", 0) + 1)

    def validate(self, input_files: Iterable[str], sources: Iterable[str]) -> None:
        """Raise if an input would be touched; or an earlier result, without ``force``."""
        path, names = self._directory.path, self._options.list_names()
        earlier_outputs = {name.partition("/")[0] for name in self._earlier_names}
        reject_outputs_over_inputs(
            [path / name for name in {*names, *earlier_outputs}], input_files
        )
        if IMAGES_NAME in names:
            reject_output_among_sources(path / IMAGES_NAME, sources)
        if self._force or self._is_resuming:
            return
        for name in [*names, *self._earlier_names]:
            if os.path.lexists(path / name):
                raise InputError(f"{path / name} exists. Choose another --output, or add --force.")

    @property
    def paths(self) -> list[Path]:
        return self._files.paths if self._files else []

    def write(self, result: Result, line: str) -> None:
        self._files = self._files or self._open_files()
        self._files.write_detections(line)
        self._files.write_picture(result)

    def _open_files(self) -> ResultFiles:
        directory, removed_names = self._directory, self._earlier_names
        continued = None
        if self.resumed_frame_count:
            continued = self._continued_name, self.resumed_frame_count
            removed_names = [name for name in removed_names if name.endswith(".txt")]  # rewritten
        for name in self._legacy_names:
            directory.register_file(name, _GROUP)
        directory.remove_files(removed_names)
        directory.start_run(self._run_settings)
        return ResultFiles(directory, self._options, _GROUP, continued=continued)

    def close(self) -> None:
        if self._files:
            self._files.close()

    def mark_finished(self) -> None:
        if self._files or self._is_resuming:
            self._directory.finish_run()
