# Table 7.
_BASE_: ../flir/scarf_align_swin_s.yaml
MODEL: {SCARF_NECK: {DOUBLE_SAMPLING: false}}
