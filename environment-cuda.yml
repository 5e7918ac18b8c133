# The CUDA environment: remove any .conda/, then run `make env ENV_FILE=environment-cuda.yml`. Where
# no driver is visible, such as on a cluster's login node, set CONDA_OVERRIDE_CUDA=12.9 first.
name: scarf-detr-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - detectron2=0.6=cuda129*
  - pytorch=2.12
  - torchvision
  - scipy
  - py-opencv
  - av
  - anyascii
  - pycocotools
  - rich
  - tensorboard
  # Building the op
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-cudart-dev
  - gxx=14
  - ninja
  - pip
  - setuptools
  # Development
  - pytest
  - pytest-xdist
  # From PyPI, which has newer releases than suit conda's other packages.
  - pip:
      - huggingface_hub
      - nncf
      - onnx
      - onnxruntime
      - openvino
      - safetensors
      - simplejpeg
      - timm
      - trackers
      - transformers
