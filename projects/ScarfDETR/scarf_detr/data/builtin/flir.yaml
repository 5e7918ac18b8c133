# FLIR ADAS as Vadidar et al. (2022) aligned it. Only the extension tells the camera.
root: FLIR_PP/Train_Test_Split
classes: [person, bicycle, car]
splits:
  train: {visible: train/*.jpg, infrared: train/*.jpeg, labels: train/*.txt, expected: 7381}
  val: {visible: dev/*.jpg, infrared: dev/*.jpeg, labels: dev/*.txt, expected: 1056}
  test: {visible: test/*.jpg, infrared: test/*.jpeg, labels: test/*.txt, expected: 2111}
