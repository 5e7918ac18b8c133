"""The formats with a row of text for each object: YOLO's, KAIST's, DOTA's and VEDAI's."""

from collections.abc import Callable

from scarf_runtime.entries import class_name
from scarf_runtime.errors import InputError, some
from scarf_runtime.text import MAX_SMALL_BYTES, read_lines

from .class_lists import YoloClasses
from .shapes import around_polygon
from .types import Labels, Object, parse_numbers

RowParser = Callable[[list[str]], Object]

_MAX_NORMALIZED_COORDINATE = 2  # a box may extend past the image, and a keypoint's flag is 0 to 2
_DOTA_HEADERS = ("imagesource:", "gsd:", "acquisition dates:")
_DOTA_DIFFICULTIES = ("0", "1", "2")  # DOTA's tiling tools write 2 for a truncated object
_VEDAI_NAMES = {
    1: "car",
    2: "truck",
    4: "tractor",
    5: "camping car",
    9: "van",
    10: "other",
    11: "pickup",
    23: "boat",
    31: "plane",
}


def read_rows(path: str, get_yolo_classes: Callable[[], YoloClasses]) -> Labels:
    """Read a label file, in the format that its header or its first row has."""
    lines = read_lines(path, MAX_SMALL_BYTES)
    parse_pixel_row: RowParser | None = None
    if lines and lines[0][1].startswith("% bbGt"):
        lines, parse_pixel_row = lines[1:], _parse_kaist_row
    elif lines := [line for line in lines if not line[1].lower().startswith(_DOTA_HEADERS)]:
        first_row = lines[0][1].split()
        if _is_dota_row(first_row):
            parse_pixel_row = _parse_dota_row
        elif _is_vedai_row(first_row):
            parse_pixel_row = _parse_vedai_row
    classes = get_yolo_classes() if lines and not parse_pixel_row else YoloClasses({})

    objects = []
    for number, line in lines:
        fields = line.split()
        try:
            item = parse_pixel_row(fields) if parse_pixel_row else _parse_yolo_row(fields, classes)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: {error}. Fix the line: {line[:80]!r}"
            ) from error
        objects.append(item)
    return Labels(path, objects, relative=parse_pixel_row is None)


def _try_parse_numbers(fields: list[str]) -> list[float]:
    """Return the fields as numbers, or nothing if any is not a finite number."""
    try:
        return parse_numbers(fields)
    except ValueError:
        return []


def _is_dota_row(fields: list[str]) -> bool:
    if len(fields) < 9 or not (corners := _try_parse_numbers(fields[:8])):
        return False
    if fields[8][0].isalpha() and fields[8].lower() not in ("nan", "inf"):
        return True
    # A class name may be a number. Unlike a YOLO polygon's, the coordinates are then in pixels.
    is_in_pixels = max(corners[1:]) > _MAX_NORMALIZED_COORDINATE
    return len(fields) == 10 and is_in_pixels and fields[9] in _DOTA_DIFFICULTIES


def _parse_dota_row(fields: list[str]) -> Object:
    if len(fields) < 9:
        raise ValueError("a DOTA row is `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`")
    name_fields, difficulty = fields[8:], "0"
    if len(name_fields) > 1 and name_fields[-1] in _DOTA_DIFFICULTIES:
        difficulty = name_fields.pop()
    elif len(name_fields) > 1 and _try_parse_numbers(name_fields[-1:]):
        raise ValueError(f"its `difficult` is {name_fields[-1]}, and not 0, 1 or 2")
    box = around_polygon(parse_numbers(fields[:8]))
    return Object(class_name(" ".join(name_fields)), box, difficulty != "0", is_enclosing=True)


def _is_vedai_row(fields: list[str]) -> bool:
    values = _try_parse_numbers(fields) if len(fields) == 14 else []
    # The last value is not tested, since a YOLO row may end in a track id.
    is_in_pixels = max(values[6:-1], default=0) > _MAX_NORMALIZED_COORDINATE
    return is_in_pixels and _has_vedai_flags(values)


def _has_vedai_flags(values: list[float]) -> bool:
    class_id, is_contained, is_occluded = values[3:6]
    return class_id.is_integer() and {is_contained, is_occluded} <= {0, 1}


def _parse_vedai_row(fields: list[str]) -> Object:
    if len(fields) != 14 or not _has_vedai_flags(values := parse_numbers(fields)):
        raise ValueError("a VEDAI row is `cx cy angle class contained occluded x1..x4 y1..y4`")
    class_id = int(values[3])
    corners = [value for corner in zip(values[6:10], values[10:], strict=True) for value in corner]
    name = _VEDAI_NAMES.get(class_id, f"class_{class_id}")
    return Object(name, around_polygon(corners), is_enclosing=True)


def _parse_yolo_row(fields: list[str], classes: YoloClasses) -> Object:
    if len(fields) < 5:
        raise ValueError("a YOLO row is `class cx cy w h`, five numbers between spaces")
    class_id, *values = parse_numbers(fields)
    if max(values[:4]) <= _MAX_NORMALIZED_COORDINATE and len(values) > 4:
        values = _strip_trailing_columns(values, classes.has_keypoints)
    if max(values) > _MAX_NORMALIZED_COORDINATE:
        raise ValueError("YOLO's coordinates are fractions of the image size, not pixels")
    if not classes.names:
        raise ValueError("YOLO's classes are numbers, so the manifest must list `classes`")
    if not class_id.is_integer() or (name := classes.names.get(int(class_id))) is None:
        raise ValueError(
            f"class {fields[0]} is not among the {len(classes.names)} listed, whose ids are "
            f"{some(classes.names)}"
        )
    if len(values) > 4:
        return Object(name, around_polygon(values), is_enclosing=True)
    x, y, width, height = values
    return Object(name, [x - width / 2, y - height / 2, width, height])


def _strip_trailing_columns(values: list[float], has_keypoints: bool) -> list[float]:
    """Return the box or polygon, without the keypoints or CVAT's track id that may follow it."""
    points, flags = values[4:], set(values[6::3])
    # No polygon has an integer at every third index, and one of them above 1.
    if has_keypoints or (len(points) % 3 == 0 and flags <= {0, 1, 2} and 2 in flags):
        return values[:4]
    if len(values) % 2 and not values[-1].is_integer():
        raise ValueError("it ends in a score, so it is a prediction. Remove that column")
    return values[: len(values) // 2 * 2]


def _parse_kaist_row(fields: list[str]) -> Object:
    if len(fields) not in (10, 11, 12):
        raise ValueError("a bbGt row is `label x y w h occlusion` and up to six more numbers")
    values = parse_numbers(fields[1:])
    ignore = len(values) > 9 and values[9] != 0
    return Object(class_name(fields[0]), values[:4], ignore, int(values[4]))
