# Table 5.
_BASE_: ../flir/scarf_align_swin_s.yaml
MODEL: {SCARF_NECK: {NUM_BLOCKS: 1}}
