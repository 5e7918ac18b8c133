# Trained here. The scores are with both cameras, with visible and with infrared.
trained:
  scarf-nano:
    config: realtime/scarf_nano.yaml
    overrides:
      - INPUT.JITTER.SIZE
      - [320, 416]
      - INPUT.MIN_SIZE_TEST
      - 320
      - INPUT.MAX_SIZE_TEST
      - 416
      - TEST.THRESHOLDS # MODEL_ZOO.md says how they were chosen
      - - [both, person, 0.41]
        - [both, bicycle, 0.24]
        - [both, car, 0.32]
        - [both, motorcycle, 0.24]
        - [both, bus, 0.32]
        - [both, truck, 0.32]
        - [visible, person, 0.34]
        - [visible, bicycle, 0.24]
        - [visible, car, 0.33]
        - [visible, motorcycle, 0.24]
        - [visible, bus, 0.33]
        - [visible, truck, 0.33]
        - [infrared, person, 0.44]
        - [infrared, bicycle, 0.23]
        - [infrared, car, 0.3]
        - [infrared, motorcycle, 0.23]
        - [infrared, bus, 0.3]
        - [infrared, truck, 0.3]
    classes: [person, bicycle, car, motorcycle, bus, truck]
    about: |
      The default model. It is real-time: see MODEL_ZOO.md for its speed.
      Trained on COCO (CC BY 4.0 labels, Flickr images), HIT-UAV (CC BY 4.0) and M3SVD (MIT), from
      ImageNet weights. We add no restriction; MODEL_ZOO.md gives those sources' terms.
    metric: AP
    scores:
      Street, test: [34.1, 24.0, 26.3]
      RoadScene, test: [14.9, 6.1, 12.9]
      MSRS subset, test: [19.2, 13.2, 14.0]
  road-r50:
    config: hub/road_r50.yaml
    overrides:
      - MODEL.HUB.PIXELS
      - [[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]
      - TEST.THRESHOLDS # MODEL_ZOO.md says how they were chosen
      - - [both, car, 0.76]
        - [both, person, 0.8]
        - [both, bike, 0.26]
        - [visible, car, 0.85]
        - [visible, person, 0.75]
        - [visible, bike, 0.42]
        - [infrared, car, 0.58]
        - [infrared, person, 0.77]
        - [infrared, bike, 0.32]
    classes: [car, person, bike]
    about: |
      COCO's DETR with a Scarf Neck, tuned on MSRS (Tang et al., 2022; Ha et al., 2017).
      MSRS states no licence, so these weights are for research, and outside the code's licence.
    metric: AP50
    scores:
      MSRS subset, test: [61.6, 48.5, 43.7]
      LLVIP sample, test: [91.4, 76.9, 84.1]

# MMDetection's checkpoints that our configs name.
published:
  dino-5scale_swin-l_8xb2-36e_coco-5486e051.pth: https://github.com/RistoranteRist/mmlab-weights/releases/download/dino-swinl/dino-5scale_swin-l_8xb2-36e_coco-5486e051.pth
  co_dino_5scale_swin_large_16e_o365tococo-614254c9.pth: https://download.openmmlab.com/mmdetection/v3.0/codetr/co_dino_5scale_swin_large_16e_o365tococo-614254c9.pth

# The paper's AP in its Tables 1 to 4 and 8, in the same order.
paper:
  flir/scarf_dino_swin_s.yaml: [48.1, 35.3, 46.6]
  flir/scarf_align_swin_s.yaml: [50.1, 37.5, 48.7]
  flir/scarf_ddq_swin_s.yaml: [49.4, 36.7, 48.2]
  flir/scarf_co_dino_swin_s.yaml: [49.7, 37.4, 48.4]
  flir/scarf_align_swin_l_coco.yaml: [55.4]
  flir/scarf_co_dino_swin_l_o365.yaml: [56.2]
  flir_aligned/scarf_dino_swin_s.yaml: [41.2, 31.1, 37.4]
  flir_aligned/scarf_align_swin_s.yaml: [42.9, 32.9, 39.6]
  flir_aligned/scarf_ddq_swin_s.yaml: [43.0, 32.8, 39.5]
  flir_aligned/scarf_co_dino_swin_s.yaml: [44.6, 33.7, 42.8]
  flir_aligned/scarf_align_swin_l_coco.yaml: [49.6, 37.8, 47.3]
  flir_aligned/scarf_co_dino_swin_l_o365.yaml: [51.2]
  m3fd/scarf_dino_swin_s.yaml: [41.4, 37.8, 29.4]
  m3fd/scarf_align_swin_s.yaml: [44.0, 40.0, 31.8]
  m3fd/scarf_ddq_swin_s.yaml: [45.0, 40.4, 32.2]
  m3fd/scarf_co_dino_swin_s.yaml: [44.2, 40.0, 32.4]
  m3fd/scarf_align_swin_l_coco.yaml: [54.4, 51.4, 41.0]
  m3fd/scarf_co_dino_swin_l_o365.yaml: [57.1]
  llvip/scarf_dino_swin_s.yaml: [66.6, 53.1, 64.5]
  llvip/scarf_align_swin_s.yaml: [67.9, 53.3, 66.1]
  llvip/scarf_ddq_swin_s.yaml: [66.8, 53.0, 64.9]
  llvip/scarf_co_dino_swin_s.yaml: [67.9, 54.7, 65.4]
  llvip/scarf_align_swin_l_coco.yaml: [69.6, 55.5, 69.3]
  llvip/scarf_co_dino_swin_l_o365.yaml: [70.8]
