_BASE_: ../detectors/scarf_align_swin_l_coco.yaml
DATASETS: {TRAIN: [llvip_train], TEST: [llvip_test]}
