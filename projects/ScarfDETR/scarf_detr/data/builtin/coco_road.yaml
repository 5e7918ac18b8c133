# People and road vehicles in COCO 2017 (Lin et al., 2014). Visible images only.
root: coco
classes: [person, bicycle, car, motorcycle, bus, truck]
drop: [
  airplane, train, boat, traffic light, fire hydrant, stop sign, parking meter, bench, bird, cat,
  dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, handbag, tie,
  suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard,
  surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple,
  sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
  dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster,
  sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush,
]
incomplete: true
splits:
  train: {visible: train2017, labels: annotations/instances_train2017.json}
  val: {visible: val2017, labels: annotations/instances_val2017.json}
