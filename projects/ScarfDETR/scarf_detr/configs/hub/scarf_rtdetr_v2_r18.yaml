# RT-DETRv2 on a ResNet-18, with its authors' rates and length.
_BASE_: real_time.yaml
MODEL:
  HUB:
    NAME: PekingU/rtdetr_v2_r18vd
  SCARF_NECK:
    SKIPPED_SCALES: 2
SOLVER:
  BASE_LR: 0.0001
  BACKBONE_MULTIPLIER: 1.0
  EPOCHS: 120.0
  WARMUP_ITERS: 500
