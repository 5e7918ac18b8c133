# scarf_nano.yaml without its decoder. Each object gets several boxes, and NMS keeps one.
_BASE_: scarf_nano.yaml
MODEL:
  DETECTOR:
    NAME: DenseDetector
TEST:
  DETECTIONS_PER_IMAGE: 300
