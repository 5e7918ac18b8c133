"""Detectron2's augmentations, drawn once and applied to every image of a sample."""

from functools import reduce

import cv2
import detectron2.data.transforms as T
import numpy as np
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from PIL import Image

from scarf_runtime.images import Size
from scarf_runtime.rig import Rig


def build_augmentations(cfg: CfgNode, is_train: bool) -> list[T.Augmentation]:
    options = cfg.INPUT
    stretch = [T.Resize(tuple(options.FIXED_SIZE))] if options.FIXED_SIZE else []
    if not is_train:
        sizes = options.MIN_SIZE_TEST, options.MAX_SIZE_TEST
        return stretch or [T.ResizeShortestEdge(*sizes, "choice")]
    if options.AUGMENTATION == "mosaic":  # the mapper's Mosaic does the rest
        return stretch
    if options.AUGMENTATION == "jitter":
        size = options.JITTER.SIZE
        steps = [T.ResizeScale(*options.JITTER.SCALES, *size), T.RandomCrop("absolute", size)]
        steps += stretch
    else:
        sizes, sampling = options.MIN_SIZE_TRAIN, options.MIN_SIZE_TRAIN_SAMPLING
        steps = stretch or [T.ResizeShortestEdge(sizes, options.MAX_SIZE_TRAIN, sampling)]
    if options.AUGMENTATION == "detr":
        resize = T.ResizeShortestEdge([400, 500, 600], sample_style="choice")
        crop = T.AugmentationList([resize, T.RandomCrop("absolute_range", (384, 600))])
        steps.insert(0, T.RandomApply(crop, prob=0.5))
    if options.RANDOM_FLIP != "none":
        horizontal = options.RANDOM_FLIP == "horizontal"
        steps.append(T.RandomFlip(horizontal=horizontal, vertical=not horizontal))
    return steps


def tested_size(cfg: CfgNode, rig: Rig) -> Size:
    """The size that the rig's images are resized to in a test."""
    size = rig[rig.frame or cfg.INPUT.MODALITIES[0]].cropped_size or (512, 640)
    image = np.empty((*size, 3), np.uint8)
    (step,) = build_augmentations(cfg, is_train=False)
    return step.get_transform(image).apply_image(image).shape[:2]


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize (H, W, C) as Detectron2 and the runtime do by Pillow, to a grey level, but faster."""
    if image.shape[:2] == (height, width):
        return image
    batch = torch.from_numpy(np.require(image, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    batch = F.interpolate(batch, (height, width), mode="bilinear", antialias=True)
    return batch[0].permute(1, 2, 0).numpy()


class PairInput(T.AugInput):
    """Equally large (H, W, C) images by modality. Augmentations look at the first."""

    def __init__(self, images: dict[str, np.ndarray]):
        self.images = images

    @property
    def image(self) -> np.ndarray:
        return next(iter(self.images.values()))

    def transform(self, tfm: T.Transform) -> None:
        self.images = {name: apply_transform(tfm, image) for name, image in self.images.items()}


def apply_transform(transform: T.Transform, image: np.ndarray) -> np.ndarray:
    if isinstance(transform, T.TransformList):
        return reduce(lambda x, step: apply_transform(step, x), transform.transforms, image)
    if isinstance(transform, T.ResizeTransform) and transform.interp == Image.Resampling.BILINEAR:
        return resize(image, transform.new_h, transform.new_w)
    if isinstance(transform, T.HFlipTransform):  # NumPy's flipped view is slow to copy
        return cv2.flip(image, 1).reshape(image.shape)
    if not isinstance(transform, T.CropTransform | T.NoOpTransform) and image.shape[2] == 1:
        image = image.repeat(3, axis=2)  # not every transform keeps a lone channel's axis
    return transform.apply_image(image)
