"""Every config key that Scarf-DETR adds. configs/base.yaml sets Detectron2's own keys."""

import torch
from detectron2.config import CfgNode

from scarf_runtime.cameras import CAMERAS, GREY_CAMERAS


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def add_scarf_config(cfg: CfgNode) -> None:
    """Add Scarf-DETR's keys to a Detectron2 config, and pick the device."""
    _add_model(cfg.MODEL)
    _add_input(cfg.INPUT)
    _add_solver(cfg.SOLVER)

    # Scored every TEST.EVAL_PERIOD iterations, and chooses model_best.pth. If it is empty,
    # DATASETS.TEST is scored instead, and nothing is chosen.
    cfg.DATASETS.VAL = ()
    # The sampling weight of each set in DATASETS.TRAIN. By default, a set's weight is its size.
    cfg.DATASETS.WEIGHTS = []
    cfg.DATASETS.FINAL_WEIGHTS = []  # if given, the weights change linearly to these over the run
    # An image is sampled in proportion to (1 / frequency of its rarest class) to this power.
    cfg.DATASETS.CLASS_BALANCE = 0.0
    # Whether the mapper asks for the detections of each modality alone too, as the benchmark needs.
    cfg.TEST.ALL_MODES = True
    # Pairs of one size that are scored at once. 0 is one on a CPU, and four on a GPU.
    cfg.TEST.IMS_PER_BATCH = 0
    # Decides which images are visible, and which infrared, in the benchmark's mixes.
    cfg.TEST.MIX_SEED = 0
    # Above 0, a box is dropped if it overlaps a better one of its class by more than this IoU.
    cfg.TEST.NMS_IOU = 0.0
    # Rows of [mode, class, score]: the least score that predict keeps by default, and 0.3 for what
    # has no row. The mode is "both" or a camera. Training chooses them on DATASETS.VAL.
    cfg.TEST.THRESHOLDS = []
    # AP counts this many of an image's best detections of each class. COCO's counts 100.
    cfg.TEST.SCORED_DETECTIONS = 100


def _add_model(model: CfgNode) -> None:
    model.DEVICE = default_device()
    # Modules that do not train, by any part of their name: "backbone", "neck", "encoder", ...
    model.FREEZE = []
    # Parts that recompute activations instead of storing them: "backbone", "neck", "encoder".
    model.ACTIVATION_CHECKPOINTING = []
    # Train with every block under torch.compile.
    model.COMPILE = False

    # ImageNet weights: a huggingface.co name or a local file. Not read if MODEL.WEIGHTS is set.
    model.BACKBONE.WEIGHTS = ""

    model.SCARF_SWIN = CfgNode()
    model.SCARF_SWIN.VARIANT = "small"  # tiny, small, base or large
    model.SCARF_SWIN.WINDOW_SIZE = 7
    model.SCARF_SWIN.DROP_PATH_RATE = 0.2  # of the last block; it rises linearly from 0
    model.SCARF_SWIN.OUT_FEATURES = ["stage1", "stage2", "stage3", "stage4"]  # strides 4 to 32

    # For build_scarf_timm_backbone.
    model.TIMM = CfgNode()
    # timm's name for the architecture, unless MODEL.BACKBONE.WEIGHTS is a "timm/..." name.
    model.TIMM.NAME = ""
    model.TIMM.STRIDES = [8, 16, 32]  # of its outputs
    # False removes the 1x1 convolution that widens a MobileNet's last map for its classifier.
    model.TIMM.FINAL_EXPANSION = True

    model.NECK = CfgNode()
    model.NECK.NAME = "ScarfNeck"  # in NECK_REGISTRY
    model.NECK.CHANNELS = 256  # of its outputs, and so the transformer's width; a multiple of 32
    model.NECK.NUM_LEVELS = 5  # those beyond the backbone's outputs each halve the one before
    model.NECK.BIAS = False  # in the convolutions that make its outputs

    model.SCARF_NECK = CfgNode()
    model.SCARF_NECK.NUM_BLOCKS = 2  # at each scale (Table 5)
    model.SCARF_NECK.SKIPPED_SCALES = 0  # the finest this many get no blocks, and are only merged
    model.SCARF_NECK.NUM_HEADS = []  # at each scale; empty gives about one for every 32 channels
    model.SCARF_NECK.NUM_POINTS = 4  # the paper's K
    model.SCARF_NECK.DOUBLE_SAMPLING = True  # a lone map takes 4K samples, not 2K (Table 7)
    model.SCARF_NECK.FFN_RATIO = 4.0  # hidden width over input width

    model.DETECTOR = CfgNode()
    model.DETECTOR.NAME = "DINO"  # in DETECTOR_REGISTRY
    model.DETECTOR.NUM_CLASSES = 80  # our trainer takes this and the names from the data set
    model.DETECTOR.CLASS_NAMES = []
    # Pairs such as [van, truck]: our class starts from that pretrained one. Like names need none.
    model.DETECTOR.CLASS_MAP = []
    model.DETECTOR.NUM_QUERIES = 900
    # If false, a query starts as its proposal's features, which learns faster in a short run.
    model.DETECTOR.LEARNED_QUERIES = True

    model.TRANSFORMER = CfgNode()
    model.TRANSFORMER.ENCODER = "DeformableEncoder"  # in ENCODER_REGISTRY
    model.TRANSFORMER.ENCODER_LAYERS = 6
    model.TRANSFORMER.DECODER_LAYERS = 6
    model.TRANSFORMER.NUM_HEADS = 8
    model.TRANSFORMER.NUM_POINTS = 4  # for each head and level
    model.TRANSFORMER.FFN_CHANNELS = 2048
    # The sine code of token positions. Weights work only with the values they were trained with.
    model.TRANSFORMER.POSITION_TEMPERATURE = 20.0
    model.TRANSFORMER.POSITION_OFFSET = 0.0

    model.DENOISING = CfgNode()
    model.DENOISING.NUM_POSITIVES = 100  # the most in an image, unless it has more objects
    model.DENOISING.LABEL_NOISE = 0.25  # the chance that a label is redrawn
    model.DENOISING.BOX_NOISE = 1.0  # a positive's sides move by up to this times half the box

    # A Hugging Face detector as the host; see configs/hub.
    model.HUB = CfgNode()
    model.HUB.NAME = ""  # on huggingface.co, or a folder
    model.HUB.REVISION = "main"
    model.HUB.DROPOUT = True  # false turns the host's off, which is faster on a CPU
    model.HUB.CONFIG = ""  # the host's own, as JSON; filled in for checkpoints to open offline
    model.HUB.PIXELS = []  # [means, deviations] out of 255; filled in from its image processor

    model.ALIGN_DETR = CfgNode()
    model.ALIGN_DETR.EARLY_MATCHES = 2  # queries an object gets, in all but the last layer


def _add_input(data: CfgNode) -> None:
    data.MODALITIES = list(CAMERAS)  # the names of the model's two slots
    data.SINGLE_MODALITY = ""  # if named, the other is not read: the baselines of Table 8
    # Those that have no colour, so that prediction can tell false colour. Training fills this in.
    data.GREY_MODALITIES = list(GREY_CAMERAS)
    data.MAPPER = "PairedDatasetMapper"  # in MAPPER_REGISTRY
    # Where only one camera covers the picture, the model goes by that camera alone. If false, the
    # other is shown to it as black there.
    data.PARTIAL_VIEWS = True

    # If set to [height, width], every image is stretched to that, in training and in tests.
    data.FIXED_SIZE = []

    # The cameras. Training fills these in from the manifest, so that checkpoints carry them.
    data.RIG = CfgNode()
    # For each modality, the [low, high] values that become 0 and 255 in images deeper than 8 bits.
    # With [], each image is stretched by its own range.
    data.RIG.RANGES = [[], []]
    data.RIG.FRAME = ""  # the camera whose pixels the boxes are in
    data.RIG.SIZES = [[], []]  # each camera's [height, width]
    data.RIG.HOMOGRAPHY = []  # 3x3, from the other camera's pixels to the frame's
    # For each modality, the value of the calibration key of that name. Empty means not set.
    data.RIG.CROPS = [[], []]
    data.RIG.FLIPS = ["", ""]
    data.RIG.POLARITIES = ["", ""]
    data.RIG.PALETTES = ["", ""]
    data.RIG.OFFSET = 0.0  # the seconds by which the second camera shows an event later
    data.RIG.RECORDINGS = []  # fingerprints of the videos that OFFSET is limited to, if any

    data.MODALITY_DROPOUT = CfgNode()
    # Sec. 3.3. "pseudo" makes two samples of a pair, "vanilla" drops one image, "none" neither.
    data.MODALITY_DROPOUT.MODE = "pseudo"
    data.MODALITY_DROPOUT.RATIO = 0.6  # the share of steps that it is applied to
    # If true, RATIO is a share of pairs, so that batch norms after the neck see every mode at once.
    data.MODALITY_DROPOUT.EACH_PAIR = False

    # "detr": one of MIN_SIZE_TRAIN, after a random crop half of the time.
    # "jitter": scale to fit JITTER.SIZE times a random factor, then crop to JITTER.SIZE.
    # "mosaic": the same, but onto a canvas of that size, which some samples share among four pairs.
    # "resize": one of MIN_SIZE_TRAIN. All of them flip as RANDOM_FLIP says.
    data.AUGMENTATION = "detr"
    data.JITTER = CfgNode()
    data.JITTER.SIZE = (512, 640)  # height, width
    data.JITTER.SCALES = (0.8, 1.25)  # the factor's range
    data.MOSAIC = CfgNode()
    data.MOSAIC.RATIO = 0.5  # the share of samples that are four pairs
    data.MOSAIC.MIXUP = 0.0  # the share that are two such canvases, blended half and half
    data.MOSAIC.UNTIL = 0.85  # after this share of the run all are one pair, and scales vary less
    data.MOSAIC.PHOTOMETRIC = 1.0  # how much each camera's light is changed; 0 leaves it
    # If [min, max], each tile is cropped around an object, scaled to a size in that range (pixels).
    data.MOSAIC.OBJECT_SIZES = []

    data.DEGRADATION = CfgNode()
    # The fraction of unsplit training pairs in which one camera gets noise, blur, glare and so on.
    data.DEGRADATION.RATIO = 0.0
    data.INVERSION_RATIO = 0.0  # the fraction of infrared training images with inverted polarity

    # For training records that have only a visible image.
    data.SIMULATION = CfgNode()
    data.SIMULATION.PAIR_RATIO = 0.0  # the fraction that also get a simulated thermal image
    data.SIMULATION.INFRARED_RATIO = 0.0  # the fraction that get only that image
    data.SIMULATION.NIGHT_RATIO = 0.0  # the fraction of the visible images that are darkened
    data.SIMULATION.WARM_CLASSES = ["person"]  # may be drawn warmer than the scene


def _add_solver(solver: CfgNode) -> None:
    solver.EPOCHS = 12.0  # the length of a run whose MAX_ITER is 0
    solver.MIN_ITER = 0  # the fewest steps that EPOCHS may come to, for a small data set
    # Above 0, this sets MAX_ITER to as many steps as take this long, judged by timing a few.
    solver.MINUTES = 0.0
    # If STEPS is empty, the rate falls by GAMMA after these. They shrink with a set MAX_ITER.
    solver.DECAY_EPOCHS = (11,)
    # WarmupStableDecayLR is constant, and falls linearly to 0 over this last fraction of the run.
    solver.DECAY_FRACTION = 0.25
    solver.OPTIMIZER = "AdamW"  # or Muon, which leaves biases, norms and output layers to AdamW
    solver.BACKBONE_MULTIPLIER = 0.1  # of BASE_LR
    solver.LAYER_DECAY = 1.0  # each layer of a host's ViT learns at this times the rate of the next
    solver.NECK_MULTIPLIER = 1.0  # above 1, a new neck catches up with a pretrained detector
    solver.MAX_GRAD_NORM = 0.1  # of all gradients together; 0 does not clip
    solver.ACCUMULATION_STEPS = 1  # passes that a batch is cut into, to save memory
    # fp32, bf16, fp16, or auto: bf16 where the hardware has it, and fp32 elsewhere.
    solver.PRECISION = "fp32"
    solver.EMA_DECAY = 0.0  # above 0, a moving average of the weights is evaluated and saved
    # A folder for the maps of a frozen backbone, which then sees each image once.
    solver.FEATURE_CACHE = ""
    # The run tunes the trained model in MODEL.WEIGHTS, and ends by comparing itself with that.
    solver.TUNING = False
    solver.KEEP_CHECKPOINTS = 3  # periodic ones; the final and the best are always kept
    solver.MAX_BAD_STEPS = 5  # this many non-finite steps in a row stop the run
