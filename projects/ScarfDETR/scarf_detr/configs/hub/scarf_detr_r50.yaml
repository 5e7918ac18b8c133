# COCO's DETR as the host of a Scarf Neck: a short run for a machine with no GPU. For another host,
# set MODEL.HUB.NAME.
_BASE_: ../base.yaml
MODEL:
  HUB:
    NAME: facebook/detr-resnet-50
  BACKBONE:
    NAME: build_scarf_hub_backbone
  DETECTOR:
    NAME: HubDetector
  FREEZE: [backbone.body]
INPUT:
  AUGMENTATION: resize
  MIN_SIZE_TRAIN: [480]
  MAX_SIZE_TRAIN: 800
  MIN_SIZE_TEST: 480
  MAX_SIZE_TEST: 800
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 2
  BASE_LR: 0.00003
  BACKBONE_MULTIPLIER: 1.0
  NECK_MULTIPLIER: 7.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  MAX_ITER: 700
  WARMUP_ITERS: 20
  WARMUP_FACTOR: 0.05
  CHECKPOINT_PERIOD: 200
TEST:
  EVAL_PERIOD: 0
  NMS_IOU: 0.7
