_BASE_: ../detectors/scarf_align_swin_l_coco.yaml
DATASETS: {TRAIN: [m3fd_train], TEST: [m3fd_test]}
