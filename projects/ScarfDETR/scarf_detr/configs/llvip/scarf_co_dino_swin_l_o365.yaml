_BASE_: ../detectors/scarf_co_dino_swin_l_o365.yaml
DATASETS: {TRAIN: [llvip_train], TEST: [llvip_test]}
