import pytest

from helpers import tiny_config
from scarf_detr import InputError
from scarf_detr.engine import Trainer
from scarf_detr.modeling import ScarfResNet


def test_cached_features_train_alike_and_follow_the_weights(scenes, tmp_path, monkeypatch):
    passes, forward = [], ScarfResNet.forward
    monkeypatch.setattr(ScarfResNet, "forward", lambda m, x: passes.append(1) or forward(m, x))
    cached = ["SOLVER.FEATURE_CACHE", str(tmp_path / "features")]

    def loss(name, *overrides):
        passes.clear()
        cfg = tiny_config(
            "MODEL.FREEZE", ["backbone"], *overrides, data=scenes, output=tmp_path / name
        )
        trainer = Trainer(cfg)
        trainer.train()
        return trainer.metrics["total_loss"]

    assert loss("plain") == pytest.approx(first := loss("first", *cached), rel=1e-4)
    assert (loss("again", *cached), len(passes)) == (first, 0)
    next(tmp_path.glob("features/*/*")).write_bytes(b"cut short")
    assert (loss("mended", *cached), len(passes)) == (first, 1)
    loss("other weights", *cached, "SEED", 1)
    assert len(list(tmp_path.glob("features/*"))) == 2

    with pytest.raises(InputError, match="but the backbone trains"):
        loss("refused", *cached, "MODEL.FREEZE", [])
    with pytest.raises(InputError, match="never makes an image twice"):
        loss("refused", *cached, "INPUT.AUGMENTATION", "jitter")
