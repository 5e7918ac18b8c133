# FLIR ADAS as Zhang et al. (2020) aligned it. Papers report on its validation list.
root: align
classes: [person, car, bicycle]
drop: [dog]
splits:
  train:
    visible: JPEGImages/*_RGB.jpg
    infrared: JPEGImages/*_PreviewData.jpeg
    labels: Annotations/*_PreviewData.xml
    only: align_train.txt
    expected: 4129
  test:
    visible: JPEGImages/*_RGB.jpg
    infrared: JPEGImages/*_PreviewData.jpeg
    labels: Annotations/*_PreviewData.xml
    only: align_validation.txt
    expected: 1013
