# A CUDA compiler, for a CI machine that has none.
name: scarf-detr-nvcc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-nvcc
  - cuda-version=12.9
  - gxx=14
