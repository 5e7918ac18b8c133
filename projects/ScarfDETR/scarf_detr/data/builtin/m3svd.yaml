# Frames of the M3SVD videos (Tang et al.), model-labelled by tools/pretraining/label_m3svd.py.
root: m3svd
classes: [person, bicycle, car, motorcycle, bus, truck]
ignore: [doubtful]
incomplete: true
splits:
  train: {visible: paired/visible, infrared: paired/infrared, labels: paired/labels.json}
  infrared: {infrared: unpaired/infrared, labels: unpaired/labels.json}
