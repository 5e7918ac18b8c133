# Table 6.
_BASE_: ../flir/scarf_align_swin_s.yaml
INPUT: {MODALITY_DROPOUT: {MODE: none}}
