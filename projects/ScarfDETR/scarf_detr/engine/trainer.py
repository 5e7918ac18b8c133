"""The trainer, on Detectron2's loop and hooks."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm
from detectron2.utils.events import EventStorage, EventWriter, get_event_storage

from scarf_runtime.errors import InputError, some
from scarf_runtime.output_directory import OutputDirectory
from scarf_runtime.thresholds import Thresholds

from ..checkpoint import Checkpoint, RunFolder
from ..checkpoint.fitting import with_current_names
from ..config import stored_config
from ..data.loaders import Batch
from ..data.sampler import model_seed
from ..evaluation import RESULT_FILE, Scores
from ..evaluation.folder import REPORT_FILE
from ..evaluation.scored import About, model_name
from ..evaluation.thresholds import choose_thresholds
from ..modeling import optimise_for_cpu
from . import hooks, initial_weights, tuning
from .batch_picture import batch_picture
from .builders import Builders
from .datasets import TrainLoader
from .dry_run import dry_run
from .feature_cache import cache_features
from .machine import explaining_memory
from .model_options import freeze, wrap_blocks
from .optimizer import MovingAverage
from .prepare import prepare_run
from .resume import recipe_hash
from .run_files import check_pointer, describe_run
from .schedule import set_schedule, steps_in
from .step import Step
from .thresholds import needs_training_images, score_training_images
from .writers import build_default_writers, suppress_tensorboard_tracebacks

logger = logging.getLogger(__name__)


class Trainer(Builders, TrainerBase):
    """``Trainer(cfg).train()`` trains on DATASETS.TRAIN, and returns DATASETS.TEST's scores.

    The constructor finds whatever is wrong with the config, the labels or the weights, and writes
    nothing. With ``resume``, the run in OUTPUT_DIR goes on, if there is one. A subclass may
    override any ``build_`` method, as with Detectron2's ``DefaultTrainer``.

    Attributes:
        recommended_weights: after training, the final model, or the initial one if fine-tuning
            made it worse.
    """

    iter: int
    start_iter: int

    def __init__(self, cfg: CfgNode, resume: bool = False):
        super().__init__()
        given_weights, given_steps = cfg.MODEL.WEIGHTS, cfg.SOLVER.STEPS
        run = prepare_run(cfg, resume, self.build_model)
        cfg, self._data, self._settings = run.cfg, run.fingerprint, run.settings
        self.cfg, self.classes, self._records = cfg, cfg.MODEL.DETECTOR.CLASS_NAMES, run.records
        self.folder = RunFolder(cfg.OUTPUT_DIR)
        self._given_weights = initial_weights.find_initial_weights(given_weights, self.folder.path)
        self._initial_weights_id = (
            run.state.get(initial_weights.STATE_KEY)
            if run.state
            else initial_weights.identify_weights(given_weights)
        )
        self.recommended_weights = str(self.folder.final)
        check_pointer(self.folder.path)
        self._found = self.folder.checkpoints()
        torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
        self.model = optimise_for_cpu(run.model)
        freeze(self.model, cfg.MODEL.FREEZE)
        if run.needs_timing:
            steps = self._steps_in_time()
            cfg.defrost()
            cfg.SOLVER.MAX_ITER, cfg.SOLVER.STEPS = steps, given_steps
            set_schedule(cfg.SOLVER, len(run.records))
            cfg.freeze()
        cache_features(self.model, cfg)
        decay = cfg.SOLVER.EMA_DECAY
        self.average = MovingAverage(self.model, decay) if decay else None
        wrap_blocks(self.model, cfg.MODEL.ACTIVATION_CHECKPOINTING, cfg.MODEL.COMPILE)
        self.optimizer = self.build_optimizer(cfg, self.model)
        self.scheduler = self.build_lr_scheduler(cfg, self.optimizer)
        self.step = Step(cfg, self.model, self.optimizer)

        self.max_iter = cfg.SOLVER.MAX_ITER
        self.metrics: dict[str, float] = {}  # of the last step
        self.skipped_steps = self._bad_in_a_row = 0
        self._saved_step = -1
        self._steps_per_epoch = len(run.records) / cfg.SOLVER.IMS_PER_BATCH
        self.register_hooks(self.build_hooks())
        if run.state:
            self.load_state_dict(run.state)
        self.data_loader = self._loader(cfg)

    def _loader(self, cfg: CfgNode) -> Iterable[Batch]:
        loader = self.build_train_loader(cfg)
        if isinstance(loader, TrainLoader):
            loader.records, loader.first_step = self._records, self.start_iter
        return loader

    def _steps_in_time(self) -> int:
        """The steps that SOLVER.MINUTES allow, from training a copy of the model for a moment."""
        cfg, model = self.cfg, deepcopy(self.model)
        wrap_blocks(model, cfg.MODEL.ACTIVATION_CHECKPOINTING, cfg.MODEL.COMPILE)
        step = Step(cfg, model, self.build_optimizer(cfg, model))
        with self._trial_batches() as batches:
            return steps_in(cfg.SOLVER.MINUTES, lambda: step(next(batches)))

    @contextmanager
    def _trial_batches(self) -> Iterator[Iterator[Batch]]:
        """As many as are asked for, however short the run is."""
        cfg = self.cfg.clone()
        cfg.defrost()
        cfg.SOLVER.MAX_ITER = 10**9
        with closing(_iterate_batches(self._loader(cfg))) as batches, explaining_memory():
            yield batches

    def dry_run(self) -> str:
        """Try a few steps, and say what the run will cost. The trainer is of no use afterwards."""
        vars(self.model.backbone).pop("forward", None)  # a feature cache would write files
        dropout = self.cfg.INPUT.MODALITY_DROPOUT
        splits_pairs = dropout.MODE == "pseudo" and dropout.RATIO > 0
        with self._trial_batches() as batches:
            return dry_run(self.step, batches, self.max_iter - self.start_iter, splits_pairs)

    def build_writers(self) -> list[EventWriter]:
        return build_default_writers(self.folder.path)

    def build_hooks(self) -> list[Any]:
        cfg = self.cfg
        progress = hooks.Progress(self.build_writers, self._steps_per_epoch)
        return [
            hooks.Schedule(self.scheduler),
            progress if comm.is_main_process() else None,
            hooks.Every(cfg.SOLVER.CHECKPOINT_PERIOD, self.save, at_end=True),
            hooks.Every(cfg.TEST.EVAL_PERIOD, self.validate, at_end=False),
            hooks.SaveOnSignal(self.save),
        ]

    @property
    def trained_model(self) -> torch.nn.Module:
        """What is evaluated and saved: the moving average, if there is one."""
        return self.average.model if self.average else self.model

    def train(self) -> dict[str, Scores]:
        """Refuses a folder in which another run is going on."""
        lock = OutputDirectory(self.folder.path).lock
        with lock() if comm.is_main_process() else nullcontext():
            if comm.is_main_process() and self.folder.checkpoints() != self._found:
                raise InputError(
                    f"Another run has just written to {self.folder.path}. Start again."
                )
            try:
                with suppress_tensorboard_tracebacks():
                    return self._train()
            finally:
                self._found = self.folder.checkpoints()

    def _given_config(self) -> CfgNode:
        """With the weights that the run started from, so that resuming does not change it."""
        cfg = self.cfg.clone()
        cfg.defrost()
        cfg.MODEL.WEIGHTS = self._given_weights
        return cfg

    def _train(self) -> dict[str, Scores]:
        cfg = self.cfg
        if self.start_iter >= self.max_iter:
            logger.info(
                "The run in %s has finished its %d steps.", self.folder.path, self.start_iter
            )
            if self._is_scored():
                self._compare_with_initial_model()
                return {}
        else:
            if comm.is_main_process():
                describe_run(self.folder.path, self._given_config())
            if cfg.SOLVER.TUNING and not self.start_iter:
                tuning.score_the_start(cfg, partial(self.test, cfg, self.model))
            self._announce()
            with closing(_iterate_batches(self.data_loader)) as self._batches:
                super().train(self.start_iter, self.max_iter)
        message = (
            "Stopped during the final scoring. All steps are saved: --resume finishes the run."
        )
        with hooks.exit_on_signal(message):
            return self._finish()

    def _is_scored(self) -> bool:
        """Return whether the run, which is resumed after its last step, has nothing left to do."""
        weights = Path(self.cfg.MODEL.WEIGHTS)
        if self.start_iter == self.max_iter and weights != self.folder.final:
            return False
        # The scores may be incomplete, or be those of a shorter run that was then extended.
        scores, report = self.folder.path / RESULT_FILE, self.folder.path / REPORT_FILE
        has_scores = scores.exists() and report.exists()
        return has_scores and scores.stat().st_mtime >= weights.stat().st_mtime

    def _compare_with_initial_model(self) -> None:
        is_compared = self.cfg.SOLVER.TUNING and comm.is_main_process()
        if is_compared and tuning.compare_with_initial_model(self.cfg, self._given_weights):
            self.recommended_weights = self._given_weights

    def _announce(self) -> None:
        count = sum(weight.numel() for weight in self.step.weights)
        logger.info(
            f"Training {count / 1e6:.1f}M weights for {some(self.classes, 10)} on "
            f"{self.cfg.MODEL.DEVICE} in {str(self.step.dtype).removeprefix('torch.')}, from step "
            f"{self.start_iter}, into {self.folder.path}"
        )

    def _finish(self) -> dict[str, Scores]:
        """Let val choose the final model's thresholds, and then score the test set."""
        cfg, folder = self.cfg, self.folder.path
        recipe = recipe_hash(self._given_config(), self._data)
        about = About(model_name(self.folder.final), recipe=recipe, seed=cfg.SEED)
        self.iter = self._saved_step = max(self.start_iter, self.max_iter) - 1
        # A run that is resumed with fewer steps than it has taken may hold other weights.
        is_resumed_from_final = Path(cfg.MODEL.WEIGHTS) == self.folder.final
        is_final = self.start_iter <= self.max_iter or is_resumed_from_final
        results = {}
        if cfg.DATASETS.VAL:
            with self._writing(self.iter):
                results = self.validate(tuning.val_folder(cfg), about)
        else:
            self._choose_thresholds_on_training_images()
        is_saved = self.start_iter < self.max_iter or is_resumed_from_final
        if is_final and (self._chooses_thresholds or not is_saved) and comm.is_main_process():
            self._write_checkpoint(final=True)
        if cfg.DATASETS.TEST:
            results = self.test(
                cfg, self.trained_model, datasets=cfg.DATASETS.TEST, output_dir=folder, about=about
            )
        if results and comm.is_main_process():
            with self._writing(self.max_iter):
                scalars = flatten_results_dict({"final": results})
                get_event_storage().put_scalars(**scalars, smoothing_hint=False)
            if (folder / RESULT_FILE).exists():
                (folder / RESULT_FILE).touch()  # it is not older than the model that it scores
            self._compare_with_initial_model()
        self.iter += 1
        return results if cfg.DATASETS.TEST else {}

    @contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        """Gives the writers what is put in the storage meanwhile, outside the training loop."""
        with EventStorage(step):
            yield
            for writer in self.build_writers() if comm.is_main_process() else []:
                writer.write()
                writer.close()

    def run_step(self) -> None:
        start = time.perf_counter()
        try:
            batch = next(self._batches)
        except Exception:  # an unreadable image or a dead worker: keep the steps before it
            if self.iter > self.start_iter:
                self.iter -= 1
                self._write_checkpoint(final=False)
            raise
        self.metrics = {
            "data_time": time.perf_counter() - start,
            "lr": max(group["lr"] for group in self.optimizer.param_groups),
        }
        if self.iter == self.start_iter and comm.is_main_process():
            options = self.cfg.INPUT
            picture = batch_picture(
                batch, options.MODALITIES, self.classes, options.FORMAT == "BGR"
            )
            self.storage.put_image("augmented batch", picture.transpose(2, 0, 1))
        torch.manual_seed(model_seed(self.cfg.SEED, self.iter, comm.get_rank()))
        with explaining_memory():
            outcome = self.step(batch)
        if not outcome.bad:  # fp16's scaled gradient may overflow though the loss is finite
            self.metrics |= outcome.losses | {"total_loss": sum(outcome.losses.values())}
        if outcome.applied:
            self._bad_in_a_row = 0
            self.metrics["gradient_norm"] = outcome.gradient_norm
            if self.average:
                self.average.update(self.iter)
        elif outcome.bad:
            self._note_bad_step(batch)
        self.metrics["skipped_steps"] = self.skipped_steps

    def _note_bad_step(self, batch: Batch) -> None:
        self.skipped_steps += 1
        self._bad_in_a_row += 1
        own = [sample.get("file_name", "an unnamed image") for sample in batch]
        images = ", ".join(name for rank in comm.all_gather(own) for name in rank)
        logger.warning(
            f"Skipped step {self.iter + 1} ({self.skipped_steps} so far): its loss or gradient is "
            f"not finite. Its images: {images}"
        )
        if self._bad_in_a_row >= self.cfg.SOLVER.MAX_BAD_STEPS:
            self.save()
            raise InputError(
                f"{self._bad_in_a_row} steps in a row were not finite, and none was applied. The "
                f"weights from before them are saved in {self.folder.path}. Check those images, "
                "or lower SOLVER.BASE_LR or raise SOLVER.PRECISION, then go on with --resume."
            )

    def _checkpoint(self, state: dict[str, Any] | None) -> Checkpoint:
        weights = self.trained_model.state_dict()
        return Checkpoint(
            weights, stored_config(self.cfg), self.classes, state, settings=self._settings
        )

    @property
    def _chooses_thresholds(self) -> bool:
        return bool(self.cfg.DATASETS.VAL or self.cfg.SOLVER.TUNING)

    def _write_checkpoint(self, final: bool) -> None:
        checkpoint, keep = self._checkpoint(self.state_dict()), self.cfg.SOLVER.KEEP_CHECKPOINTS
        if self.iter + 1 >= self.max_iter and not final:
            keep += 1  # model_final.pth will replace this one
        logger.info("Saved %s", self.folder.save(checkpoint, final=final, keep=keep))

    def save(self) -> None:
        """Write a checkpoint to resume from. Every rank must call this."""
        if comm.is_main_process() and self.iter != self._saved_step:
            # model_final.pth is written only once it has its thresholds.
            is_last_step = self.iter + 1 >= self.max_iter
            self._write_checkpoint(final=is_last_step and not self._chooses_thresholds)
        self._saved_step = self.iter
        comm.synchronize()

    def validate(
        self, output_dir: Path | None = None, about: About | None = None
    ) -> dict[str, Scores]:
        """Score DATASETS.VAL, choose thresholds on it, and keep the model if it is the best so far.

        The best has the highest mean AP over the three modes.
        """
        self.save()  # so that nothing is lost if the job is killed meanwhile
        cfg, datasets = self.cfg, self.cfg.DATASETS.VAL or self.cfg.DATASETS.TEST
        if cfg.DATASETS.VAL:
            self._choose_thresholds_on_training_images()
        results = self.test(
            cfg, self.trained_model, datasets=datasets, output_dir=output_dir, about=about
        )
        if not comm.is_main_process():
            return results
        get_event_storage().put_scalars(**flatten_results_dict(results), smoothing_hint=False)
        modes = ("both", *cfg.INPUT.MODALITIES, "bbox")  # the last is that of COCOEvaluator
        scores = [x[mode]["AP"] for x in results.values() for mode in modes if x.get(mode)]
        if cfg.DATASETS.VAL and scores:
            self._update_thresholds(list(results.values()))
            score = fmean(scores)
            if self.folder.keep_if_best(self._checkpoint(None), score):
                logger.info("Saved %s, with a mean AP of %.1f", self.folder.best, score)
        return results

    def _choose_thresholds_on_training_images(self) -> None:
        """Do so only if val cannot choose them all. Every rank must call this."""
        if self._needs_training_images:
            logger.info("Val has too few objects, so thresholds are chosen on training images.")
            scores = score_training_images(self.cfg, self.trained_model, self._records)
            self._update_thresholds([scores])

    @cached_property
    def _needs_training_images(self) -> bool:
        return needs_training_images(self.cfg)

    def _update_thresholds(self, scores: list[Scores]) -> None:
        modes = ("both", *self.cfg.INPUT.MODALITIES)
        thresholds = choose_thresholds(Thresholds(self.cfg.TEST.THRESHOLDS), scores, modes)
        self.cfg.TEST["THRESHOLDS"] = [row for row in thresholds.rows if row[1] in self.classes]

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"data": self._data, "skipped_steps": self.skipped_steps}
        state[initial_weights.STATE_KEY] = self._initial_weights_id
        if self.average:
            state["live_weights"] = self.model.state_dict()
        return state | {"_trainer": self.step.state_dict() | {"iteration": self.iter}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.start_iter, self.skipped_steps = self.iter + 1, state["skipped_steps"]
        if "live_weights" in state:
            self.model.load_state_dict(with_current_names(state["live_weights"], self.model))
        self.step.load_state_dict(state["_trainer"])


def _iterate_batches(loader: Iterable[Batch]) -> Generator[Batch, None, None]:
    """Closing this stops the loader's workers."""
    yield from loader
    raise InputError("The training loader ended before the run. Make it endless.")
