# LW-DETR-tiny, with its authors' rates and length.
_BASE_: real_time.yaml
MODEL:
  HUB:
    NAME: AnnaZhang/lwdetr_tiny_60e_coco
SOLVER:
  # They give the decoder 0.7 of 0.0001, and the ViT 0.7 squared of 0.00015.
  BASE_LR: 0.00007
  BACKBONE_MULTIPLIER: 1.05
  LAYER_DECAY: 0.8
  EPOCHS: 60.0
  EMA_DECAY: 0.9997
