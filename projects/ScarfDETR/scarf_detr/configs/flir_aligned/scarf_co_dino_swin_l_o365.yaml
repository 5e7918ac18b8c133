_BASE_: ../detectors/scarf_co_dino_swin_l_o365.yaml
DATASETS: {TRAIN: [flir_aligned_train], TEST: [flir_aligned_test]}
