# LLVIP (Jia et al., 2021).
root: LLVIP
classes: [person]
splits:
  train: {visible: visible/train, infrared: infrared/train, labels: Annotations, expected: 12025}
  test: {visible: visible/test, infrared: infrared/test, labels: Annotations, expected: 3463}
