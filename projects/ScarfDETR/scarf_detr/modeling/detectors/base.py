"""What a detector must do."""

from abc import ABC, abstractmethod

from detectron2.utils.registry import Registry
from torch import Tensor, nn

from scarf_runtime.boxes import FINISHES
from scarf_runtime.errors import InputError

from ..boxes import corners
from ..structures import Detections, Padding, Targets
from ..transformer import pick

DETECTOR_REGISTRY = Registry("DETECTOR")
DETECTOR_REGISTRY.__doc__ = """Detectors, chosen by MODEL.DETECTOR.NAME and called as (cfg).

The call returns a :class:`Detector`."""


def best_pairs(logits: Tensor, boxes: Tensor, count: int) -> Detections:
    """The best (query, class) pairs of (B, Q, classes) logits, with no threshold or suppression."""
    classes, pairs = logits.shape[-1], logits.flatten(1)
    best, indices = pairs.topk(min(count, int(pairs.shape[1])), dim=1)
    chosen = corners(pick(boxes, indices // classes)).clamp(0, 1)
    return Detections(chosen, best.sigmoid(), indices % classes)


class Detector(nn.Module, ABC):
    """Finds objects in one set of (B, C, H, W) maps, whichever cameras they came from."""

    # Attributes that start afresh if another detector's weights lack them, and that another
    # detector may leave unused.
    optional_parts: tuple[str, ...] = ()
    num_queries = 0  # the most objects that it can find in an image; 0 if it has no such limit
    size_divisibility = 1  # images are padded to a multiple of this, and of the backbone's
    exports_batches = True  # false if a trace of candidates() holds for one image only
    last_step = "none"  # one of FINISHES: what is left to do outside an exported graph

    @abstractmethod
    def losses(self, maps: list[Tensor], padding: Padding, targets: Targets) -> dict[str, Tensor]:
        """The weighted loss terms, which reach every weight even if there are no objects."""

    @abstractmethod
    def candidates(self, maps: list[Tensor], padding: Padding) -> Detections:
        """Equally many detections for each image, best first. This much goes into an export.

        In a trace, ``padding`` lists one size, which all images have.
        """

    def convert_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Convert a whole model's state dict, if it is that of a related detector."""
        return weights

    def get_maskable_class_count(self) -> int:
        """Return the number of classes, if :meth:`losses` honors ``targets.class_mask``."""
        raise InputError(
            f"{type(self).__name__} cannot train on data sets that label different classes. Give "
            "every set in DATASETS.TRAIN the same classes, or choose another MODEL.DETECTOR.NAME."
        )

    def finish(self, found: Detections) -> Detections:
        """One image's detections from its candidates."""
        return found if self.last_step == "none" else found.through(FINISHES[self.last_step])

    def repeated_blocks(self) -> dict[str, list[nn.Module]]:
        """By part, the modules that MODEL.ACTIVATION_CHECKPOINTING and MODEL.COMPILE apply to."""
        return {}

    def class_rows(self) -> dict[str, int]:
        """The weights whose first axis runs over the classes, and the rows that a class has.

        A module lists such layers of its own as ``class_layers = (("classifier", 1),)``.
        """
        return {
            name: rows
            for path, module in self.named_modules()
            for layer, rows in getattr(module, "class_layers", ())
            for name in module.get_submodule(layer).state_dict(
                prefix=f"{path}.{layer}.".lstrip(".")
            )
        }
