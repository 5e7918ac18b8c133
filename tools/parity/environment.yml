# MMDetection 3.3, the reference for `make parity`.
name: scarf-detr-mmdet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - mmcv=2.2.0=cpu*
  - mmdet=3.3
  - pytorch-cpu
  - torchvision
  - setuptools<80
