_BASE_: ../base.yaml
MODEL:
  DETECTOR:
    NAME: CoDINO
