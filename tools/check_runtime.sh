#!/usr/bin/env bash
# Installs the last commit as a rig's computer would: from its git URL, into a bare virtual
# environment, with no compiler. Then tests it there, on the newest libraries that pip finds.
set -euo pipefail
source=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python -m venv env
CC=false CXX=false env/bin/pip install --quiet "scarf-detr[onnx] @ git+file://$source" pytest
env/bin/python - <<'PYTHON'
from importlib.util import find_spec
from pathlib import Path

assert not find_spec("torch") and not find_spec("scipy")
# These let the op be built later, for a torch that is installed later.
assert Path(find_spec("scarf_detr").origin).with_name("ops").joinpath("csrc/cpu/simd.h").is_file()
PYTHON
pairs=$source/tests/fixtures/release_0_2_1
env/bin/scarf-detr predict --weights "$pairs/model.onnx" --output out \
    --visible "$pairs/visible" --infrared "$pairs/infrared"
PYTHONPATH=$source/tests env/bin/python -m pytest --quiet --noconftest -p commands \
    -p no:cacheprovider "$source"/tests/runtime/test_{health,results,videos}.py
PYTHONPATH=$source/tests env/bin/python -m pytest --quiet --noconftest -p commands \
    -p no:cacheprovider "$source"/tests/runtime/test_engines.py
echo "The runtime installs and works with no torch."
