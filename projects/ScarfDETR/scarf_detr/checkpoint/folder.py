"""The checkpoints in a run's output folder."""

import logging
from dataclasses import replace
from pathlib import Path

from scarf_runtime.errors import InputError
from scarf_runtime.files import write_text, writing

from .format import Checkpoint

logger = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: str | Path):
        self.path = Path(path)
        self.final, self.best = self.path / "model_final.pth", self.path / "model_best.pth"

    def checkpoints(self) -> set[Path]:
        return set(self.path.glob("model_*.pth"))

    def _periodic(self) -> list[Path]:
        return sorted(self.path.glob("model_" + "[0-9]" * 7 + ".pth"))

    def save(self, checkpoint: Checkpoint, *, final: bool, keep: int) -> Path:
        """Write a checkpoint to resume from. Only then are all but the last ``keep`` removed."""
        assert checkpoint.trainer is not None
        periodic_path = self.path / f"model_{checkpoint.trainer['iteration']:07}.pth"
        path = self.final if final else periodic_path
        checkpoint.write(path)
        with writing(pointer_path := self.path / "last_checkpoint"):  # for Detectron2's tools
            write_text(pointer_path, path.name)
        if final:  # it has the same weights
            periodic_path.unlink(missing_ok=True)
        for old in [other for other in self._periodic() if final or other <= path][:-keep]:
            old.unlink()
        return path

    def keep_if_best(self, checkpoint: Checkpoint, score: float) -> bool:
        """The score to beat is in the best file itself, so no crash can make the two disagree."""
        best = Checkpoint.read(self.best).score if self.best.exists() else None
        if better := best is None or score > best:
            replace(checkpoint, score=score).write(self.best)
        return better

    def latest(self) -> tuple[Path, Checkpoint] | None:
        """The furthest checkpoint that opens, judged by the files, as a pointer can be stale."""
        found = []
        for candidates in (self._periodic()[::-1], list(self.path.glob(self.final.name))):
            for path in candidates:
                try:
                    checkpoint = Checkpoint.read(path)
                except InputError as error:
                    logger.warning("Passing over a checkpoint: %s", error)
                    continue
                if checkpoint.trainer is not None:
                    found.append((checkpoint.trainer["iteration"], path, checkpoint))
                    break
        if not found and self.checkpoints() - {self.best}:
            raise InputError(
                f"No checkpoint in {self.path} holds a run of Scarf-DETR's trainer. To start from "
                "one's weights, name it in MODEL.WEIGHTS and choose another OUTPUT_DIR."
            )
        return max(found, key=lambda item: item[:2])[1:] if found else None
