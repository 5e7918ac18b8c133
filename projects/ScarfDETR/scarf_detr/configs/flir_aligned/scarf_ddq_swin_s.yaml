_BASE_: ../detectors/scarf_ddq_swin_s.yaml
DATASETS: {TRAIN: [flir_aligned_train], TEST: [flir_aligned_test]}
