_BASE_: ../detectors/scarf_dino_swin_s.yaml
DATASETS: {TRAIN: [llvip_train], TEST: [llvip_test]}
