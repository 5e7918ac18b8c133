_BASE_: ../detectors/scarf_dino_swin_s.yaml
DATASETS: {TRAIN: [flir_train], VAL: [flir_val], TEST: [flir_test]}
