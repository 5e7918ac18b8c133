# HIT-UAV (Suo et al., 2023): aerial thermal images. Infrared images only.
root: hit_uav/normal_xml
classes: [person, bicycle, car]
rename: {Person: person, Bicycle: bicycle, Car: car}
ignore: [OtherVehicle, DontCare]
incomplete: true
splits:
  train: {infrared: JPEGImages, labels: Annotations, only: ImageSets/Main/train.txt}
  val: {infrared: JPEGImages, labels: Annotations, only: ImageSets/Main/val.txt}
  test: {infrared: JPEGImages, labels: Annotations, only: ImageSets/Main/test.txt}
