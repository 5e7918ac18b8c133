# One stage of scarf-nano's pretraining, from ImageNet weights. For a further stage, set
# MODEL.WEIGHTS to the last one's result and choose a new SEED. See docs/pretraining.md.
_BASE_: scarf_nano.yaml
MODEL:
  WEIGHTS: ""
DATASETS:
  TRAIN: [coco_road_train, hit_uav_train, m3svd_infrared, m3svd_train]
  WEIGHTS: [0.94, 0.03, 0.02, 0.01]
  FINAL_WEIGHTS: [0.84, 0.05, 0.08, 0.03]
  VAL: [coco_road_val, hit_uav_val]
  CLASS_BALANCE: 0.75
INPUT:
  MODALITY_DROPOUT:
    RATIO: 0.3
  MOSAIC:
    RATIO: 0.7
    MIXUP: 0.0
    UNTIL: 0.93
    PHOTOMETRIC: 0.7
    OBJECT_SIZES: [14, 140]
  JITTER:
    SIZE: [224, 288]
    SCALES: [0.6, 2.2]
  SIMULATION:
    PAIR_RATIO: 0.3
    INFRARED_RATIO: 0.33
    NIGHT_RATIO: 0.4
  DEGRADATION:
    RATIO: 0.3
  INVERSION_RATIO: 0.2
  MIN_SIZE_TEST: 320
  MAX_SIZE_TEST: 416
SOLVER:
  IMS_PER_BATCH: 12
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.03
  LR_SCHEDULER_NAME: WarmupStableDecayLR
  MAX_ITER: 10000
TEST:
  EVAL_PERIOD: 5000
