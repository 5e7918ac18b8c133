# KAIST (Hwang et al., 2015): every 2nd frame of sets 00-05, and every 20th of sets 06-11.
root: kaist | kaist-cvpr15
classes: [person]
ignore: [people, cyclist, "person?", "person?a", unpaired]
miss_rate: true
subsets:
  day: ["set0[0-2]/*", "set0[6-8]/*"]
  night: ["set0[3-5]/*", "set09/*", "set1[01]/*"]
splits:
  train:
    visible: images/*/*/visible/*
    infrared: images/*/*/lwir/*
    labels: &labels annotations | annotations-xml-new-sanitized | annotations-xml-new
    only: ["set0[0-5]/*[13579]"]
  test:
    visible: images/*/*/visible/*
    infrared: images/*/*/lwir/*
    labels: *labels
    only: ["set0[6-9]/*[13579]9", "set1[01]/*[13579]9"]
    expected: 2252
  # The same frames with the corrected labels of Liu et al. (2016), which papers report on.
  improved:
    visible: images/*/*/visible/*
    infrared: images/*/*/lwir/*
    labels: KAIST_annotation.json
    expected: 2252
