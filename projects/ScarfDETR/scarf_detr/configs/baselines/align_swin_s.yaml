# Table 8: the detector alone, on one modality.
_BASE_: ../flir/scarf_align_swin_s.yaml
MODEL: {NECK: {NAME: PlainNeck}}
INPUT: {SINGLE_MODALITY: visible}
