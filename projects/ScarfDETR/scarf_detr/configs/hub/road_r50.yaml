# The model zoo's road-r50. Only the neck, the encoder's attention, the norms before the decoder and
# the class layer train. People in road scenes are small for DETR's stride, so tests enlarge them.
_BASE_: scarf_detr_r50_cached.yaml
MODEL:
  FREEZE: [backbone, mlp, decoder, query_position_embeddings, bbox_predictor]
INPUT:
  MIN_SIZE_TEST: 672
  MAX_SIZE_TEST: 1200
SOLVER:
  NECK_MULTIPLIER: 15.0
