"""FFmpeg options that verify a server's certificate.

The FFmpeg of PyAV 17 verifies nothing by default, and PyAV's wheels look for certificates in the
directories of the system that they were built on.
"""

import os
import ssl
from pathlib import Path

from ..errors import InputError

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine
    "/etc/pki/tls/certs/ca-bundle.crt",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # macOS, BSD
)
TLS_HINT = "If the camera has a self-signed certificate, set SSL_CERT_FILE to a PEM copy of it."


def build_tls_options() -> dict[str, str]:
    """Trust the certificates in ``SSL_CERT_FILE`` if that is set, or else the system's."""
    if (configured := os.getenv("SSL_CERT_FILE")) and not Path(configured).is_file():
        raise InputError(f"SSL_CERT_FILE is {configured}, which is no file. Correct or unset it.")
    candidates = (configured, *_SYSTEM_BUNDLES, ssl.get_default_verify_paths().cafile)
    bundle = next((path for path in candidates if path and Path(path).is_file()), None)
    return {"tls_verify": "1"} | ({"ca_file": bundle} if bundle else {})
