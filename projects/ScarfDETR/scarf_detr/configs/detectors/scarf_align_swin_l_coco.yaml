# There is no COCO Align-DETR on Swin-L, so this starts from MMDetection's DINO. The backbone, the
# levels, the position code and the neck's bias follow that file.
_BASE_: scarf_align_swin_s.yaml
MODEL:
  WEIGHTS: weights/dino-5scale_swin-l_8xb2-36e_coco-5486e051.pth
  SCARF_SWIN:
    VARIANT: large
    WINDOW_SIZE: 12
