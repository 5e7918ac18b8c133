# The CPU environment that `make` creates at .conda/. Its Python and torch are those that
# conda-forge's newest Detectron2 is built for.
name: scarf-detr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch-cpu=2.10
  - torchvision
  - scipy
  - py-opencv
  - av
  - anyascii
  - pycocotools
  - rich
  - tensorboard
  # Building the op
  - cxx-compiler
  - ninja
  - pip
  - setuptools
  # Development
  - pytest
  - pytest-xdist
  # From PyPI, which has newer releases than suit conda's other packages.
  - pip:
      - huggingface_hub
      - mypy
      - nncf
      - onnx
      - onnxruntime
      - openvino
      - ruff
      - safetensors
      - simplejpeg
      - timm
      - trackers
      - transformers
      - types-pyyaml
