"""Have a model label pairs or videos, as a set to train on or to correct."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scarf_runtime.addresses import printable
from scarf_runtime.errors import InputError, some
from scarf_runtime.progress import show_progress

from .arguments import (
    ANY_WEIGHTS,
    add_backend,
    add_cameras,
    add_offset,
    add_overrides,
    camera_sources,
    split_overrides,
)
from .console import log_to_console, next_step
from .loading import load_extension, open_predictor
from .source_options import add_fps, create_timing, fingerprint_run
from .stopping import Stopper
from .tally import Tally

if TYPE_CHECKING:
    from scarf_runtime import Predictor
    from scarf_runtime.result import View
    from scarf_runtime.sources import Streams

_RESUME_HINT = "Run the same command again to resume."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", required=True, metavar="W", help=f"the teacher: {ANY_WEIGHTS}")
    add_cameras(parser, "an image, a folder, a pattern with *, or a video")
    add_offset(parser)
    add_fps(parser)
    add("--output", required=True, type=Path, metavar="DIR", help="new, or one to resume")
    add("--classes", nargs="+", metavar="NAME", help="label only these")
    why = "the least time between a video's labelled frames (default: 0.5)"
    add("--every", type=float, default=0.5, metavar="SECONDS", help=why)
    add_backend(parser)
    add_overrides(parser)


def run(args: Namespace) -> None:
    if not args.every >= 0:
        raise InputError(f"--every is {args.every}. Give 0 or more seconds.")
    load_extension()
    from scarf_detr.evaluation.scored import model_name
    from scarf_detr.labelling import LabelledSet, MomentPicker, Teacher
    from scarf_runtime.output_directory import OutputDirectory
    from scarf_runtime.sources import open_streams

    log_to_console()
    names, overrides = split_overrides(args.classes or [], args)
    predictor = open_predictor(
        args.weights,
        overrides,
        calibration=args.calibration,
        classes=names or None,
        backend=args.backend,
        precision=args.precision,
        warm_up=False,
    )
    sources = camera_sources(args, predictor.cameras)
    streams = open_streams(sources, create_timing(args, sources, predictor.rig))
    if streams.live:
        raise InputError("Labelling is slower than a live camera. Record videos, and give those.")
    teacher, stopper = Teacher(predictor.backend, predictor.wanted), Stopper()
    picker = MomentPicker(args.every if streams.fps else None)
    tally = Tally(list(sources), lambda line: print(printable(line)), is_video=bool(streams.fps))
    run_settings = fingerprint_run(args, predictor, sources, streams, [args.every, overrides])
    selected_classes = list(compress(predictor.classes, predictor.wanted))
    with OutputDirectory(args.output).lock() as directory, stopper.listening:
        labelled_set = LabelledSet(
            directory,
            run_settings,
            teacher_name=model_name(args.weights),
            cameras=predictor.cameras,
            classes=predictor.classes,
            listed_classes=selected_classes if names else [],
        )
        if len(labelled_set):
            print(f"Resuming the interrupted run after {len(labelled_set)} labelled frames.")
        try:
            # Finished frames are picked again, so that later picks are those of an unbroken run.
            for moment in picker.pick(
                stopper.until_stopped(_iter_views(predictor, streams, tally))
            ):
                if stopper.received:  # the picker's last frames lack their neighbors
                    break
                if not labelled_set.has_frame(moment.view.frame.key):
                    labelled_set.add(moment.view, *teacher(moment))
        except BaseException:
            with suppress(InputError):  # on a full disk, the journal has what this cannot write
                labelled_set.save()
            if len(labelled_set):
                print(f"{len(labelled_set)} labelled frames are kept. {_RESUME_HINT}")
            raise
        finally:
            streams.frames.close()
        labelled_set.save()
        if not stopper.received:
            labelled_set.mark_finished()
    _conclude(labelled_set, picker, tally, stopper.received)


def _iter_views(predictor: "Predictor", streams: "Streams", tally: Tally) -> Iterator["View"]:
    from scarf_runtime.align.watch import DriftWatch

    watch = DriftWatch(print, is_video=bool(streams.fps))
    viewer = predictor.create_viewer(predictor.rig)
    for frame in show_progress(streams.frames, streams.length, "Labelling"):
        result = predictor.preprocess_frame(frame, viewer)
        tally.note(result)
        watch.note(result)
        if result.view:
            yield result.view
    watch.finish()


def _conclude(folder: Any, picker: Any, tally: Tally, signal: int) -> None:
    from scarf_detr.labelling.folder import DOUBTFUL

    boxes = some((f"{count} {name}" for name, count in folder.counts.most_common()), 10)
    skipped = "".join(f" Passed over {count} {why}." for why, count in picker.skipped.items())
    stopped = "Stopped. " * bool(signal)
    print(printable(f"{stopped}Labelled {len(folder)} frames: {boxes or 'nothing'}.{skipped}"))
    if tally.errors:
        print(f"warning: {tally.errors} inputs could not be used, and are left out.")
    if signal and len(folder):
        print(_RESUME_HINT)
    if not signal and not len(folder):
        reason = tally.first_error or "The health check left out every image. Check the cameras."
        raise InputError(f"No frame could be used. {reason}")
    if not signal and not folder.counts.keys() - {DOUBTFUL}:
        raise InputError(
            "The model is sure of no object, so there is nothing to train on. Check what it sees "
            "with `scarf-detr predict`."
        )
    if len(folder):
        print(printable(f"Wrote {folder.manifest}. `scarf-detr check-data` draws some labels."))
        words = ["--data", folder.manifest]
        print(next_step("train", *words, "--minutes", 20))
    if signal:
        raise SystemExit(128 + signal)
