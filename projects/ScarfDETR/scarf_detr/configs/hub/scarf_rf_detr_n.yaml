# RF-DETR-N, with its authors' defaults for fine-tuning. The rates are LW-DETR's.
_BASE_: scarf_lw_detr_t.yaml
MODEL:
  HUB:
    NAME: Roboflow/rf-detr-nano
INPUT:
  FIXED_SIZE: [384, 384]
SOLVER:
  EPOCHS: 100.0
  EMA_DECAY: 0.993
