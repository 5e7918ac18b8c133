"""Fixtures that run the command. They need no torch, so a bare install is tested with them too."""

import os

import pytest

from scarf_detr_command import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime directly


@pytest.fixture
def cli(capsys):
    """Runs ``scarf-detr`` in this process, and returns what it printed."""

    def run(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    """Runs ``scarf-detr``, which must fail with one message, and returns that."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        message = capsys.readouterr().err
        assert stop.value.code == 1
        assert message.count("error: ") == 1
        assert "Traceback" not in message
        return message

    return run
