# COCO's DETR on cached features: the cheapest model that learns from a few hundred pairs, for
# comparing recipes. Only the neck, the attention, the norms and the heads train.
_BASE_: scarf_detr_r50.yaml
MODEL:
  HUB:
    REVISION: 1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
    DROPOUT: false
  FREEZE: [backbone, mlp]
INPUT:
  RANDOM_FLIP: none
SOLVER:
  BASE_LR: 0.00002
  NECK_MULTIPLIER: 8.0
  MAX_ITER: 0
  EPOCHS: 1.0
  WARMUP_ITERS: 10
  FEATURE_CACHE: output/features
