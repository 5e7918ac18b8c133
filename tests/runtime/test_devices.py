"""Capture devices, and cameras behind TLS."""

import os
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from scarf_runtime import InputError
from scarf_runtime.addresses import is_device
from scarf_runtime.sources import decoding
from scarf_runtime.sources.devices import build_device_arguments

from .rigs import Server, pair, write_video


def test_camera_number_takes_options():
    source = "1?input_format=gray16le"
    assert is_device(source)
    assert build_device_arguments(source, "v4l2") == {
        "file": "/dev/video1",
        "format": "v4l2",
        "options": {"input_format": "gray16le"},
    }
    assert build_device_arguments("0", "avfoundation")["options"] == {"framerate": "30"}
    assert build_device_arguments("0?framerate=9", "avfoundation")["options"] == {"framerate": "9"}


def test_blocked_device_is_released_after_timeout(tmp_path, monkeypatch):
    """A FIFO whose writer stalls blocks FFmpeg in a system call, as a V4L2 device does."""
    counts = [pair(number % 4)["infrared"] for number in range(40)]
    content = Path(write_video(tmp_path / "a.nut", counts, 30, "rawvideo", "gray16le")).read_bytes()
    os.mkfifo(fifo := tmp_path / "device")
    monkeypatch.setattr(decoding, "DRIVER", "v4l2")
    monkeypatch.setattr(decoding, "TIMEOUT", 0.5)
    monkeypatch.setattr(decoding, "build_device_arguments", lambda _: {"file": str(fifo)})
    with fifo.open("r+b", buffering=0) as writer:
        threading.Thread(target=writer.write, args=[content], daemon=True).start()
        decoder = decoding.Decoder("/dev/video-of-this-test", live=True)
        images = [picture.image[..., 0] for picture in decoder.pictures()]
        assert decoder._relay.close() == "no answer in time"
        decoder.close()
    assert len(images) > 30
    assert np.array_equal(images, counts[: len(images)])


def test_missing_device_is_named_with_cause():
    with pytest.raises(InputError, match=r"/dev/video-of-this-test cannot be opened .*\(No such"):
        decoding.Decoder("/dev/video-of-this-test", live=True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_self_signed_certificate_is_rejected_unless_trusted(tmp_path, monkeypatch):
    certificate, key = tmp_path / "camera.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    command += " -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Server(pair()["visible"], tls_context=context) as server:
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        with pytest.raises(InputError, match="set SSL_CERT_FILE"):
            decoding.Decoder(server.url, live=True)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        decoder = decoding.Decoder(server.url, live=True)
        assert next(decoder.pictures()).image.shape == (120, 160, 3)
        decoder.close()
