"""Read every image and label of a data set, and report what would break or spoil training."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scarf_runtime.addresses import printable
from scarf_runtime.errors import InputError, check_choice
from scarf_runtime.progress import show_progress

from .arguments import CAMERAS
from .loading import load_extension

if TYPE_CHECKING:
    from scarf_detr.data.checking import SplitReport
    from scarf_detr.data.manifest import Manifest

_SHEET_ROWS, _FORMATS_SHOWN, _ERRORS_SHOWN = 4, 8, 50  # for each split


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("manifest", nargs="?", metavar="M", help="a manifest, or a built-in data set's name")
    add("--visible", "--first", metavar="PATH", help="in its place: a folder with no labels")
    add("--infrared", "--second", metavar="PATH", help="likewise")
    add("--split", nargs="+", help="the splits to check (default: all)")
    add("--modalities", nargs=2, default=CAMERAS, metavar="NAME", help="as in INPUT.MODALITIES")
    add("--output", type=Path, default="output", metavar="DIR", help="for the contact sheet")


def run(args: Namespace) -> None:
    load_extension()
    from scarf_detr.data.catalog import classes_of
    from scarf_detr.data.checking import check_split, shared_pixels
    from scarf_detr.data.splits import roles_of

    manifest = _manifest(args)
    classes, reports, roles = classes_of(manifest), [], roles_of(manifest.splits)
    for name in args.split or manifest.splits:
        check_choice("--split", name := roles.get(name, name), manifest.splits)
        reports.append(check_split(manifest, name, classes, partial(show_progress, what="Reading")))
        print(printable("\n".join(_describe(reports[-1], classes))), end="\n\n")
    leaks = list(shared_pixels(reports))
    for leak in leaks:
        print(f"warning: {printable(leak)}")
    _draw_sheet(reports, classes, args.modalities, args.output)

    errors = sum(len(set(report.findings.errors)) for report in reports)
    warnings = len(leaks) + sum(len(report.findings.warnings) for report in reports)
    if errors:
        raise InputError(
            f"{manifest.path} has {_count(errors, 'error')} and {_count(warnings, 'warning')}, "
            "above. Training and evaluation refuse it."
        )
    print(f"No errors, but {_count(warnings, 'warning')}, above." if warnings else "No problems.")


def _count(number: int, word: str) -> str:
    return f"{number} {word}{'s' * (number != 1)}"


def _manifest(args: Namespace) -> "Manifest":
    from scarf_detr.data.catalog import read_manifest
    from scarf_detr.data.manifest import parse_manifest
    from scarf_runtime.entries import Entry

    folders = dict(zip(args.modalities, (args.visible, args.infrared), strict=True))
    if bool(args.manifest) == any(folders.values()):
        raise InputError("Give either a manifest, or --visible and --infrared.")
    if args.manifest:
        return read_manifest(args.manifest, args.modalities)
    content = folders | {"incomplete": not all(folders.values())}
    return parse_manifest(Entry(content, Path("The data")), args.modalities, Path.cwd())


def _describe(report: "SplitReport", classes: Sequence[str]) -> Iterable[str]:
    from scarf_detr.data.checking import boxes_per_class

    pairs, findings = sum(len(x["files"]) == 2 for x in report.records), report.findings
    yield f"{report.name}: {pairs} readable pairs, {len(report.records) - pairs} single images"
    common = dict(report.formats.most_common(_FORMATS_SHOWN))
    yield from (f"  {count:7}  {kind}" for kind, count in sorted(common.items()))
    if others := report.formats.total() - sum(common.values()):
        yield f"  {others:7}  images of {len(report.formats) - len(common)} other sizes and types"
    counts = boxes_per_class(report.records)
    for label, name in enumerate(classes):
        ignored = f", and {counts[label]['ignored']} to ignore" if counts[label]["ignored"] else ""
        yield f"  {counts[label]['boxes']:7}  boxes of {name}{ignored}"
    yield from ("  {:>7}  {}".format(*line.split(" ", 1)) for line in findings.changes.lines())
    if report.drift and not report.drift.is_large:
        yield f"  misalignment: {report.drift.describe()}"
    yield from (f"  warning: {warning}" for warning in findings.warnings)
    errors = list(dict.fromkeys(findings.errors))
    yield from (f"  ERROR: {error}" for error in errors[:_ERRORS_SHOWN])
    if len(errors) > _ERRORS_SHOWN:
        yield f"  ... and {len(errors) - _ERRORS_SHOWN} more errors"


def _draw_sheet(
    reports: Sequence["SplitReport"], classes: Sequence[str], cameras: Sequence[str], folder: Path
) -> None:
    from scarf_detr.data.camera_labels import select_camera_labels
    from scarf_detr.data.reading import read_record
    from scarf_runtime.drawing import blend, label_marks, panel, sheet
    from scarf_runtime.files import numbered_path
    from scarf_runtime.keys import evenly
    from scarf_runtime.writers.pictures import save_picture

    rows = []
    for report in reports:
        labelled = [record for record in report.records if record["annotations"]]
        for record in evenly(labelled or report.records, _SHEET_ROWS):
            images = read_record(record, record["files"])
            size, caption = (record["height"], record["width"]), f"{report.name}: {record['key']}"
            views = [*map(images.get, cameras), blend(list(images.values()))]
            labels = [select_camera_labels(record, mode) for mode in (*cameras, "both")]
            panels = zip(views, (label_marks(x, classes) for x in labels), strict=True)
            rows.append([panel(view, size, marks, printable(caption)) for view, marks in panels])
    if rows:
        path = numbered_path(folder / "contact_sheet.jpg")
        save_picture(path, sheet([*cameras, "blended"], rows))
        print(f"Check in {path} that the boxes fit, and that the blend shows nothing twice.")
