"""The pipeline: source, health, rig, resizing, back end, threshold and tracker."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .backend import Backend
from .clock import NOMINAL_FPS
from .errors import InputError, did_you_mean, some
from .images import Size
from .inputs import ENCODED_TYPES, by_camera, frames_of, to_image, zip_cameras
from .onnx_backend import OnnxBackend, is_onnx
from .processor import Processor, Timestamp
from .result import Result
from .rig import Rig, choose_rig
from .sources import Frame, Streams, Timing, open_streams
from .sources.timing import FrameRate
from .thresholds import AUTO, Thresholds
from .viewing import Advice, Viewer
from .zoo import DEFAULT_MODEL, resolve_export

logger = logging.getLogger(__name__)
_BATCH_SIZE = 4


class PreparedInput(NamedTuple):
    result: Result  # with no boxes yet
    model_input: Any = None
    size: Size | None = None  # None if there is nothing to detect in


class Predictor:
    """``Predictor("rig.onnx")(visible=..., infrared=...)`` returns a :class:`Result`.

    Args:
        weights: an exported file; by default the bundled ``scarf-nano``.
        overrides: KEY, VALUE, ... for its config, such as ``["MODEL.DEVICE", "cpu"]``.
        calibration: a YAML file or a Rig to use in place of the model's own, or ``"none"``.
        check_health: leave out a camera whose image is blank, frozen, or only noise or text.
        threshold: the least score to keep, unless a call gives its own. By default it is
            ``"auto"``: what training chose for each class and mode, or else 0.3.
        classes: the names of those to keep; by default, all.
        backend: ``"openvino"`` or ``"onnxruntime"``; by default the faster of those installed.
        precision: ``"auto"`` runs the backbone in bf16 or fp16 where that is faster.
            ONNX Runtime cannot.
        warm_up: get every mode ready now, so that no frame waits when a camera fails.

    Attributes:
        cameras, classes: the model's names for them.
        wanted: for each class, whether it is kept.
    """

    _result_type = Result
    threshold: float | str = AUTO

    def __init__(
        self,
        weights: str | Path = DEFAULT_MODEL,
        overrides: Sequence[Any] = (),
        *,
        calibration: Rig | str | Path | None = None,
        check_health: bool = True,
        threshold: float | str | None = None,
        classes: Sequence[str] | str | None = None,
        backend: str | None = None,
        precision: str = "fp32",
        warm_up: bool = True,
    ):
        Thresholds().unless(threshold)  # a wrong one is refused before the model loads
        self.threshold = self.threshold if threshold is None else threshold
        self.check_health = check_health
        self.backend = self._open(weights, overrides, backend, precision)
        self.cameras, self.classes = self.backend.cameras, self.backend.classes
        self.wanted = _mask(classes, self.classes)
        self.rig, self._advice = choose_rig(self.backend.rig, calibration), Advice(self.backend)
        if said := self.rig.describe():
            logger.warning("Calibration: %s For another rig, pass --calibration.", said)
        if warm_up:
            self.backend.warm_up()

    def _open(
        self, weights: str | Path, overrides: Sequence[Any], backend: str | None, precision: str
    ) -> Backend:
        if not is_onnx(weights := resolve_export(weights)):
            raise InputError(
                f"{weights} is no .onnx file. Make one with `scarf-detr export`, or open it with "
                "scarf_detr.Predictor."
            )
        return OnnxBackend(weights, overrides, backend, precision)

    def __call__(self, *pair: Any, threshold: float | str | None = None, **images: Any) -> Any:
        """Detect in one pair or image; or, if each camera is given a list, in each of its rows.

        An image is a path, an image file's bytes, a Pillow image, or an array as OpenCV has it: BGR
        or grey, of any depth. One pair with no usable image raises. In a list it gets a result with
        its faults, so that the other rows are not lost.
        """
        values = by_camera(pair, self.cameras) | by_camera(images, self.cameras)
        if not values:
            raise InputError(f"Give one or both of {self.cameras}.")
        lengths = {len(x) if isinstance(x, list | tuple) else None for x in values.values()}
        if len(lengths) > 1:
            raise InputError(
                "Give each camera one image, or each a list of one length, with None for a "
                "missing image."
            )
        is_single_pair = lengths == {None}
        pairs = [values] if is_single_pair else zip_cameras(values)

        def prepare_frame(frame: Frame) -> PreparedInput:
            # The rows of a list are no sequence in time, so each has a viewer of its own.
            result = self.preprocess_frame(frame, self.create_viewer(self.rig))
            _report_faults(result, may_raise=is_single_pair)
            return self.prepare_input(result)

        inputs = map(prepare_frame, frames_of(pairs, self.cameras, self.convert_image))
        results = list(self.detect_inputs(inputs, _BATCH_SIZE, self.resolve_thresholds(threshold)))
        return results[0] if is_single_pair else results

    def create_processor(
        self,
        *,
        track: bool = False,
        calibration: Rig | str | Path | None = None,
        threshold: float | str | None = None,
        offset: float | None = None,
    ) -> Processor:
        """Create the state of one rig. Any number of them share this predictor's model.

        Args:
            track: give each object an id that it keeps from frame to frame.
            calibration, threshold: in place of the predictor's.
            offset: the seconds by which the infrared camera shows an event later than the visible
                one, in place of the calibration's.
        """
        rig = self.rig if calibration is None else choose_rig(self.backend.rig, calibration)
        processor = Processor(self, Timing(offset, rig=rig), threshold, track)
        self.backend.warm_up()
        return processor

    def stream(
        self,
        frames: Iterable[Any] | None = None,
        batch_size: int | None = None,
        *,
        threshold: float | str | None = None,
        track: bool = False,
        offset: float | None = None,
        fps: FrameRate | None = None,
        timestamps: Iterable[Timestamp] | None = None,
        first_track_id: int = 1,
        **sources: Any,
    ) -> Generator[Any, None, None]:
        """A result for each frame, in order. No frame's fault or error stops the rest.

        Args:
            frames: any iterable of pairs, each a tuple or a dict of images as for a call.
            batch_size: by default 4 for files, and 1 for what may be live.
            track, offset: as for :meth:`create_processor`.
            fps: the rate of sources that state none: iterables, directories and bare streams.
            timestamps: for iterables, each pair's, in seconds. With neither, the rate is 30.
            sources: in place of ``frames``, what each camera is: a folder, a pattern, a video, a
                camera's number or address, or an iterable of images.
        """
        if batch_size is not None and not (isinstance(batch_size, int) and batch_size > 0):
            raise InputError(f"The batch size is {batch_size!r}. Give a whole number from 1.")
        timing = Timing(offset, fps, self.rig)
        source = self._open_source(frames, by_camera(sources, self.cameras), timing)
        is_opened = isinstance(source, Streams)
        if is_opened and timestamps is not None:
            raise InputError("timestamps is for iterables. Files and cameras have their own.")
        if not is_opened and timestamps is None and fps is None:
            timing.reject_offset()
            timing = timing._replace(offset=0)
        processor = Processor(self, timing, threshold, track, first_track_id)
        if isinstance(source, Streams) and not source.live:
            batch_size = batch_size or _BATCH_SIZE
            return _process_streams(processor, source, batch_size, prefetch_count=2 * batch_size)
        self.backend.warm_up()
        if isinstance(source, Streams):
            return _process_streams(processor, source, batch_size=1, prefetch_count=0)
        if timestamps is None:
            rate = max(timing.get_fps(camera) or 0 for camera in self.cameras) or NOMINAL_FPS
            timestamps = (index / rate for index in count())
        timed_frames = self._create_frames(processor, source, iter(timestamps))
        return processor.process_frames(timed_frames, batch_size or 1)

    def _open_source(
        self, frames: Any, sources: dict[str, Any], timing: Timing
    ) -> Streams | Iterable[Any]:
        if sources and frames is None:
            if all(isinstance(x, str | int | os.PathLike) for x in sources.values()):
                return open_streams(sources, timing)
            if all(_is_a_series(x) for x in sources.values()):
                return zip_cameras(sources)
        elif not sources and _is_a_series(frames):
            return frames
        raise InputError(
            f"Give an iterable of pairs; or else by name, for one or both of {self.cameras}, a "
            "folder, a video, a camera or an iterable of images."
        )

    def _create_frames(
        self, processor: Processor, pairs: Iterable[Any], timestamps: Iterator[Timestamp]
    ) -> Iterator[Frame]:
        for index, pair in enumerate(pairs):
            if isinstance(pair, Frame):
                yield pair
            elif (timestamp := next(timestamps, None)) is None:
                raise InputError(f"timestamps has no value for pair {index}. Give one for each.")
            else:
                yield processor.create_frame(by_camera(pair, self.cameras), timestamp)

    # The steps that calls, processors and `label` are composed of.

    def convert_image(self, value: Any, source: str) -> np.ndarray:
        """Convert an in-memory image to (H, W, 1 or 3) RGB. ``source`` names it in errors."""
        return to_image(value, source)

    def resolve_thresholds(self, threshold: Any) -> dict[str, np.ndarray]:
        """Return each class's minimum score, by mode."""
        thresholds = self.backend.thresholds.unless(
            self.threshold if threshold is None else threshold
        )
        modes = ("both", *self.cameras)
        return {mode: thresholds.of(mode, self.classes).astype(np.float32) for mode in modes}

    def create_viewer(self, rig: Rig) -> Viewer:
        return Viewer(self.backend, rig, self._advice, self.check_health)

    def preprocess_frame(self, frame: Frame, viewer: Viewer) -> Result:
        """Return a result that has the frame's view and faults, but no boxes yet."""
        view, faults = viewer(frame)
        return self._result_type(frame, self.classes, faults, view)

    def prepare_input(self, result: Result) -> PreparedInput:
        if result.view is None:
            return PreparedInput(result)
        return PreparedInput(result, *self.backend.prepare(result.view))

    def detect_inputs(
        self, inputs: Iterable[PreparedInput], batch_size: int, min_scores: Mapping[str, np.ndarray]
    ) -> Iterator[Result]:
        # Only images of one size share a batch: padding would change their results.
        for size, group in groupby(inputs, lambda item: item.size):
            if size is None:
                yield from (item.result for item in group)
                continue
            while batch := list(islice(group, self.backend.largest_batch(size, batch_size))):
                outputs = self.backend.detect([item.model_input for item in batch])
                for (result, *_), detections in zip(batch, outputs, strict=True):
                    assert result.view is not None
                    thresholds = min_scores[result.view.mode][detections.classes]
                    keep_mask = (detections.scores >= thresholds) & self.wanted[detections.classes]
                    boxes, result.scores, result.classes = detections.take(keep_mask)
                    result.boxes = boxes * np.array(result.view.size[::-1] * 2, np.float32)
                    yield result


def _process_streams(
    processor: Processor, streams: Streams, batch_size: int, prefetch_count: int
) -> Generator[Result, None, None]:
    with closing(streams.frames):
        yield from processor.process_frames(streams.frames, batch_size, prefetch_count)


def _is_a_series(value: Any) -> bool:
    """Text and a single image can be iterated over too, but into no images."""
    is_one_image = isinstance(value, (str, *ENCODED_TYPES)) or getattr(value, "ndim", 4) < 4
    return isinstance(value, Iterable) and not is_one_image


def _mask(wanted: Sequence[str] | str | None, classes: Sequence[str]) -> np.ndarray:
    names = [wanted] if isinstance(wanted, str) else classes if wanted is None else wanted
    folded = [name.casefold() for name in classes]
    for name in names:
        if str(name).casefold() not in folded:
            raise InputError(
                f"The model has no class {name!r}.{did_you_mean(name, classes)} It has: "
                f"{some(classes, 20)}."
            )
    return np.isin(folded, [name.casefold() for name in names])


def _report_faults(result: Result, may_raise: bool) -> None:
    """Raise for an error or an unusable pair if ``may_raise``. Log any other problem."""
    faults = " and ".join(f"the {camera} image is {x}" for camera, x in result.faults.items())
    problem = next(iter(result.frame.errors.values()), "")
    if result.view is None and not problem:
        reason = faults or "both images are None"
        problem = f"There is no picture to detect in: {reason}. Check the cameras."
    if problem and may_raise:
        raise InputError(problem)
    if problem:
        logger.warning("Pair %d: %s", int(result.frame.key), problem)
    elif faults:
        logger.warning("Going on with one camera, since %s.", faults)
