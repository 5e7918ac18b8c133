_BASE_: ../detectors/scarf_dino_swin_s.yaml
DATASETS: {TRAIN: [flir_aligned_train], TEST: [flir_aligned_test]}
