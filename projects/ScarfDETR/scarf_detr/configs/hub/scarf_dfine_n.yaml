# D-FINE-N, with its authors' recipe for a custom set. Their rate is 0.0008, for 128 images.
_BASE_: real_time.yaml
MODEL:
  HUB:
    NAME: ustc-community/dfine-nano-coco
  SCARF_NECK:
    SKIPPED_SCALES: 1
SOLVER:
  BASE_LR: 0.0001
  BACKBONE_MULTIPLIER: 0.5
  EPOCHS: 220.0
  WARMUP_ITERS: 500
