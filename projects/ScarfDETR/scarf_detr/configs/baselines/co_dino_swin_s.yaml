# Table 8: the detector alone, on one modality.
_BASE_: ../flir/scarf_co_dino_swin_s.yaml
MODEL: {NECK: {NAME: PlainNeck}}
INPUT: {SINGLE_MODALITY: visible}
