# M3FD (Liu et al., 2022), which has no split of its own. These ranges are the split of Guo et al.
# (DAMSDet, 2024), which the Scarf-DETR paper uses. Pair 01300 is in neither part.
root: M3FD_Detection
classes: [People, Car, Bus, Motorcycle, Lamp, Truck]
splits:
  train:
    visible: Vis
    infrared: Ir
    labels: Annotation
    expected: 3368
    only: [
      00000..00110, 00193..00708, 00719..00800, 00825..01012, 01033..01155, 01186..01226,
      01301..01334, 01392..01844, 01863..02094, 02186..02200, 02243..02555, 02624..02686,
      02695..02708, 02716..02727, 02779..03048, 03101..03245, 03278..03574, 03612..03740,
      03777..03962, 04008..04099, 04103..04154,
    ]
  test:
    visible: Vis
    infrared: Ir
    labels: Annotation
    expected: 831
    only: [
      00111..00192, 00709..00718, 00801..00824, 01013..01032, 01156..01185, 01227..01299,
      01335..01391, 01845..01862, 02095..02185, 02201..02242, 02556..02623, 02687..02694,
      02709..02715, 02728..02778, 03049..03100, 03246..03277, 03575..03611, 03741..03776,
      03963..04007, 04100..04102, 04155..04199,
    ]
