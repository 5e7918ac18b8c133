# The model of docs/experiments.md. It learns a few hundred pairs of 320x256 in about ten minutes of
# one fast core.
_BASE_: scarf_align_r18.yaml
MODEL:
  DETECTOR:
    NUM_QUERIES: 50
INPUT:
  JITTER:
    SIZE: [224, 288]
    SCALES: [0.9, 1.4]
  MIN_SIZE_TEST: 256
  MAX_SIZE_TEST: 320
SOLVER:
  MAX_ITER: 1200
  PRECISION: auto
TEST:
  DETECTIONS_PER_IMAGE: 50
  NMS_IOU: 0.0  # as in the paper
