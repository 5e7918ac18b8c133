_BASE_: ../detectors/scarf_co_dino_swin_s.yaml
DATASETS: {TRAIN: [m3fd_train], TEST: [m3fd_test]}
