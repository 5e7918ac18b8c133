_BASE_: ../detectors/scarf_align_swin_s.yaml
DATASETS: {TRAIN: [llvip_train], TEST: [llvip_test]}
