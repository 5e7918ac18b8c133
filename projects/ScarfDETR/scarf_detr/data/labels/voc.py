"""VOC's XML, with the shapes that tools and data sets have added to it."""

import math
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from scarf_runtime.entries import class_name
from scarf_runtime.errors import InputError
from scarf_runtime.text import MAX_SMALL_BYTES, read_bytes

from .native import CVAT_XML
from .shapes import NoAreaError, around_polygon, around_turned
from .types import Labels, Object, parse_numbers, stated_size

_TAGS_WITHOUT_AREA = ("point", "points", "keypoints", "line", "polyline")


def read_voc(path: str) -> Labels:
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_SMALL_BYTES).lstrip())
    except InputError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not valid XML: {error}. Fix it, and save it as UTF-8."
        ) from error
    if root.tag == "annotations":
        raise InputError(f"{path} {CVAT_XML}")
    if root.tag != "annotation":
        raise InputError(f"{path} is no VOC file, whose root is <annotation>. Export it as VOC.")
    objects: list[Object] = []
    size = root.find("size")
    dropped = []
    for number, item in enumerate(root.findall("object"), start=1):
        try:
            objects.append(_object(item))
        except NoAreaError:
            dropped.append(f"{path} (object {number})")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{path}, object {number}: {error}. Give it a <name>, and a <bndbox> with a "
                "number in each of <xmin>, <ymin>, <xmax> and <ymax>."
            ) from error
    try:
        stated = (
            None if size is None else stated_size(size.findtext("height"), size.findtext("width"))
        )
    except ValueError as error:
        raise InputError(f"{path}, <size>: {error}. Fix it or remove it.") from error
    return Labels(path, objects, stated, dropped=dropped)


def _values(parent: Element, *tags: str) -> list[float]:
    if None in (texts := list(map(parent.findtext, tags))):
        raise ValueError(f"its <{parent.tag}> has no <{tags[texts.index(None)]}>")
    return parse_numbers(texts)


def _object(item: Element) -> Object:
    """Corners are taken as they stand, with no shift by one. A difficult object is ignored."""
    if not (name := class_name(item.findtext("name", ""))):
        raise ValueError("it has no name")
    if (box := item.find("bndbox")) is None:
        shape, is_enclosing = _other_shape(item), True
    else:
        shape, degrees = _upright(box), _rotation(item)
        if is_enclosing := bool(degrees):
            shape = around_turned(shape, math.radians(degrees))
    difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
    occlusion = item.findtext("occlusion", "").strip()  # KAIST's
    return Object(
        name, shape, difficult, int(occlusion) if occlusion.isdecimal() else 0, is_enclosing
    )


def _upright(box: Element) -> list[float]:
    if box.find("w") is not None:  # KAIST's
        return _values(box, "x", "y", "w", "h")
    x0, y0, x1, y1 = _values(box, "xmin", "ymin", "xmax", "ymax")
    return [x0, y0, x1 - x0, y1 - y0]


def _rotation(item: Element) -> float:
    """CVAT's, in degrees."""
    attributes = item.find("attributes")
    for attribute in () if attributes is None else attributes:
        if attribute.findtext("name") == "rotation":
            return _values(attribute, "value")[0]
    return 0


def _other_shape(item: Element) -> list[float]:
    shapes = item.findall("robndbox") or item.findall("polygon")
    if not shapes and any(child.tag in _TAGS_WITHOUT_AREA for child in item):
        raise NoAreaError
    if not shapes:
        raise ValueError("it has no box")
    if shapes[0].find("cx") is not None:  # roLabelImg's
        x, y, width, height, radians = _values(shapes[0], "cx", "cy", "w", "h", "angle")
        return around_turned([x - width / 2, y - height / 2, width, height], radians)
    # Corners are <x1>, <x_left_top> or <pt><x>, and so on.
    xs, ys = ([x.text for x in shapes[0].iter() if x.tag.startswith(axis)] for axis in "xy")
    return around_polygon(
        parse_numbers(value for corner in zip(xs, ys, strict=True) for value in corner)
    )
