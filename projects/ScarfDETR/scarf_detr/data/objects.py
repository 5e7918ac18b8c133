"""From the objects that label files state to the annotations of one record."""

from collections.abc import Sequence
from typing import Any

from detectron2.structures import BoxMode

from scarf_runtime.images import Size

from .findings import Findings
from .labels import Labels
from .manifest import Manifest

Annotation = dict[str, Any]


class Annotator:
    """Maps classes and clips boxes, and counts whatever it changes."""

    def __init__(self, manifest: Manifest, classes: Sequence[str], findings: Findings):
        self._manifest, self._findings = manifest, findings
        self._labels = {name: label for label, name in enumerate(classes)}
        self.undeclared: dict[str, str] = {}  # a file that has each such class

    def label_of(self, name: str) -> int | None:
        return None if name in self._manifest.drop else self._labels.get(self._rename(name))

    def _rename(self, name: str) -> str:
        return self._manifest.rename.get(name, name)

    def __call__(
        self, labels: Labels, key: str, camera: str | None, size: Size, frame: Size
    ) -> tuple[list[Annotation], list[Annotation] | None]:
        """Annotations in the frame, of labels on an image of ``camera``, or else of the frame.

        Returns:
            Those to train on, and those to score against if they differ: COCO clips no box.
        """
        manifest, changes = self._manifest, self._findings.changes
        annotations: list[Annotation] = []
        stated: list[Annotation] = []
        self._findings.doubts.add_all("points and lines dropped, which have no box", labels.dropped)
        for name, box, ignore, occlusion, is_enclosing, area in labels.objects:
            label = self.label_of(name)
            if name in manifest.drop:
                changes.add(f"boxes of {name} dropped, as the manifest says", labels.source)
                continue
            if label is None and name not in manifest.ignore:
                self.undeclared.setdefault(self._rename(name), labels.source)
                continue
            if is_enclosing:
                changes.add("turned boxes and polygons became the boxes around them", labels.source)
            if labels.relative:
                box = [value * side for value, side in zip(box, size[::-1] * 2, strict=True)]
            if camera is not None and min(box[2:]) > 0:
                own, box = box, manifest.rig.box_to_frame(box, camera, size, frame)
                area = area and area * (box[2] * box[3] / (own[2] * own[3]))
            clipped = self._clip(box, frame, labels, key)
            is_scored_as_stated = clipped is not box and not is_enclosing and min(box[2:]) >= 0
            # A region of no class of its own excuses detections of every class.
            for category in self._labels.values() if label is None else [label]:
                item = {"bbox": clipped, "bbox_mode": BoxMode.XYWH_ABS, "category_id": category}
                item["iscrowd"] = int(ignore or name in manifest.ignore)
                if occlusion:
                    item["occlusion"] = occlusion
                if area and area != box[2] * box[3]:
                    item["area"] = area
                if clipped:
                    annotations.append(item)
                if clipped or is_scored_as_stated:
                    stated.append(item | {"bbox": box} if is_scored_as_stated else item)
        is_moved = camera is not None and manifest.rig[camera].homography
        return annotations, None if is_moved or stated == annotations else stated

    def _clip(self, box: list[float], frame: Size, labels: Labels, key: str) -> list[float] | None:
        x, y, width, height = box
        if x >= 0 and y >= 0 and 0 < width <= frame[1] - x and 0 < height <= frame[0] - y:
            return box
        left, top = max(x, 0.0), max(y, 0.0)
        inside = [left, top, min(x + width, frame[1]) - left, min(y + height, frame[0]) - top]
        if min(inside[2:]) <= 0:
            kind = "empty boxes dropped, which have no size or lie outside the image"
            self._findings.doubts.add(kind, labels.place(key))
            return None
        if width - inside[2] + height - inside[3] > 0.01:  # more than YOLO's rounding
            self._findings.changes.add("boxes clipped to the image for training", labels.place(key))
        return inside
