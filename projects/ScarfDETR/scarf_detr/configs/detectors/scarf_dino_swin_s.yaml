_BASE_: ../base.yaml
MODEL:
  DETECTOR:
    NAME: DINO
