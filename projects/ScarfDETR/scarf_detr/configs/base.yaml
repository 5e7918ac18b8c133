# DINO's recipe on a Swin-S Scarf model. It also corrects those of Detectron2's defaults that would
# silently hurt a DETR: BGR input, unit deviations, warm-up, and dropping images with no objects.
VERSION: 2
SEED: 0
MODEL:
  META_ARCHITECTURE: ScarfDETR
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE:
    NAME: build_scarf_swin_backbone
    WEIGHTS: timm/swin_small_patch4_window7_224.ms_in1k
    FREEZE_AT: 0
  RESNETS:
    OUT_FEATURES: [res3, res4, res5]
INPUT:
  FORMAT: RGB
  MIN_SIZE_TRAIN: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
  MAX_SIZE_TRAIN: 1333
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 1333
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: false
SOLVER:
  IMS_PER_BATCH: 4  # pairs
  BASE_LR: 0.0001
  WEIGHT_DECAY: 0.0001
  WEIGHT_DECAY_NORM: 0.0001
  MAX_ITER: 0  # from EPOCHS
  STEPS: []  # from DECAY_EPOCHS
  WARMUP_ITERS: 0
  CHECKPOINT_PERIOD: 1000
TEST:
  DETECTIONS_PER_IMAGE: 300
  EVAL_PERIOD: 2000
