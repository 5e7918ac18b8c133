# DEIMv2-N, with its authors' rates and length. Their rate is 0.0008, for 32 images.
_BASE_: real_time.yaml
MODEL:
  HUB:
    NAME: harshaljanjani/DEIMv2_HGNetv2_N_COCO_Transformers
  SCARF_NECK:
    SKIPPED_SCALES: 1
SOLVER:
  BASE_LR: 0.0004
  BACKBONE_MULTIPLIER: 0.5
  EPOCHS: 160.0
  WARMUP_ITERS: 500
