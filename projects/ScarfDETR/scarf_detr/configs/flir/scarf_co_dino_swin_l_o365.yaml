_BASE_: ../detectors/scarf_co_dino_swin_l_o365.yaml
DATASETS: {TRAIN: [flir_train], VAL: [flir_val], TEST: [flir_test]}
