# What the real-time hosts share. They stretch every image to a square, and train at a constant
# rate, with a moving average. Eight pairs are sixteen images, the batch that the rates are for.
_BASE_: ../base.yaml
MODEL:
  BACKBONE:
    NAME: build_scarf_hub_backbone
  DETECTOR:
    NAME: HubDetector
  SCARF_NECK: # one thin block, on the coarsest map alone
    NUM_BLOCKS: 1
    NUM_POINTS: 2
    FFN_RATIO: 1.0
INPUT:
  FIXED_SIZE: [640, 640]
  MODALITY_DROPOUT:
    EACH_PAIR: true
SOLVER:
  IMS_PER_BATCH: 8
  WEIGHT_DECAY_NORM: 0.0
  DECAY_EPOCHS: []
  EMA_DECAY: 0.9999
TEST:
  NMS_IOU: 0.7
