# A small Scarf-Align-DETR for a machine with no GPU. Its length is in steps, so the time that it
# takes does not grow with the data set.
_BASE_: ../detectors/scarf_align_swin_s.yaml
MODEL:
  BACKBONE:
    NAME: build_scarf_resnet_backbone
    WEIGHTS: timm/resnet18.a1_in1k
    FREEZE_AT: 2
  RESNETS:
    DEPTH: 18
  NECK:
    CHANNELS: 128
    NUM_LEVELS: 3
  SCARF_NECK:
    NUM_BLOCKS: 1
    FFN_RATIO: 1.0
  DETECTOR:
    NUM_QUERIES: 100
    LEARNED_QUERIES: false
  TRANSFORMER:
    ENCODER_LAYERS: 1
    DECODER_LAYERS: 3
    NUM_HEADS: 4
    FFN_CHANNELS: 384
  DENOISING:
    NUM_POSITIVES: 30
  ALIGN_DETR:
    EARLY_MATCHES: 3
INPUT:
  AUGMENTATION: jitter
  JITTER:
    SIZE: [288, 384]
    SCALES: [0.9, 1.5]
  MIN_SIZE_TEST: 352
  MAX_SIZE_TEST: 640
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: false
  NUM_WORKERS: -1  # none on a CPU, and a few beside a GPU
SOLVER:
  BASE_LR: 0.0005
  BACKBONE_MULTIPLIER: 0.2
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  MAX_ITER: 1600
  WARMUP_ITERS: 50
  WARMUP_FACTOR: 0.02
  CHECKPOINT_PERIOD: 200
TEST:
  DETECTIONS_PER_IMAGE: 100
  EVAL_PERIOD: 400
  NMS_IOU: 0.7
