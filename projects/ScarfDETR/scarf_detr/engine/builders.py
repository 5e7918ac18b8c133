"""The trainer's parts that a subclass may replace, under the names that DefaultTrainer has."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluator
from detectron2.modeling import build_model
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from ..data import class_names, load_records
from ..data.loaders import Batch
from ..evaluation import Scores
from ..evaluation.scored import About
from ..modeling import ScarfDETR
from .datasets import TrainLoader
from .evaluate import benchmark_loader, build_evaluator, score_sets
from .optimizer import build_optimizer
from .schedule import build_schedule


class Builders:
    @classmethod
    def build_model(cls, cfg: CfgNode) -> ScarfDETR:
        """The model, before MODEL.WEIGHTS are loaded into it."""
        return build_model(cfg)

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> Optimizer:
        return build_optimizer(cfg, model)

    @classmethod
    def build_lr_scheduler(cls, cfg: CfgNode, optimizer: Optimizer) -> LRScheduler:
        return LambdaLR(optimizer, build_schedule(cfg))

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Iterable[Batch]:
        """Only a :class:`TrainLoader` goes on exactly where a resumed run had stopped."""
        return TrainLoader(cfg)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Iterable[Batch]:
        return benchmark_loader(cfg, load_records(dataset_name))

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        classes = cfg.MODEL.DETECTOR.CLASS_NAMES or class_names(dataset_name)
        evaluator = build_evaluator(cfg, dataset_name, classes)
        evaluator.benchmark.chooses_thresholds = dataset_name in cfg.DATASETS.VAL
        return evaluator

    @classmethod
    def test(
        cls,
        cfg: CfgNode,
        model: nn.Module,
        *,
        datasets: Sequence[str] | None = None,
        output_dir: Path | None = None,
        about: About | None = None,
    ) -> dict[str, Scores]:
        """The scores on each data set, by default those of DATASETS.TEST."""
        datasets = cfg.DATASETS.TEST if datasets is None else datasets
        return score_sets(
            cfg, model, datasets, output_dir, cls.build_evaluator, cls.build_test_loader, about
        )
