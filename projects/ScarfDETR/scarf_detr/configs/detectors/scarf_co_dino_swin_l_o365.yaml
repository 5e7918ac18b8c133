# Starts from MMDetection's Co-DINO that was trained on Objects365 and then on COCO.
_BASE_: scarf_co_dino_swin_s.yaml
MODEL:
  WEIGHTS: weights/co_dino_5scale_swin_large_16e_o365tococo-614254c9.pth
  SCARF_SWIN:
    VARIANT: large
    WINDOW_SIZE: 12
    DROP_PATH_RATE: 0.3
