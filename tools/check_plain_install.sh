#!/usr/bin/env bash
# Runs the README's first commands on the last commit: a plain install into a bare virtual
# environment with no compiler, from a clone and from its git URL, and the default model.
set -euo pipefail
source=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CC=false CXX=false

visible=$source/tests/fixtures/release_0_2_1/visible/0.png
infrared=$work/infrared.png

# The fixture's cameras differ in aspect ratio, and the default model needs a registered pair.
write_infrared_image() {
    env/bin/python - "$visible" "$infrared" <<'PYTHON'
import sys

import cv2

cv2.imwrite(sys.argv[2], 255 - cv2.imread(sys.argv[1], cv2.IMREAD_GRAYSCALE))
PYTHON
}

check_default_model() {
    env/bin/scarf-detr predict --visible "$visible" --infrared "$infrared" --output "$1"
    grep --quiet '"modalities": \["visible", "infrared"\]' "$1/detections.json"
    env/bin/python - "$visible" <<'PYTHON'
import sys
from importlib.util import find_spec

from scarf_runtime import Predictor

assert not find_spec("torch") and not find_spec("onnxruntime")
assert len(Predictor(warm_up=False)(visible=sys.argv[1], threshold=0).boxes)
PYTHON
}

python -m venv env
git clone --quiet "$source" clone
env/bin/pip install --quiet ./clone
write_infrared_image
check_default_model from_clone
env/bin/scarf-detr zoo >/dev/null
env/bin/pip install --quiet --force-reinstall --no-deps "git+file://$source"
check_default_model from_url
echo "The plain install works on $(env/bin/python --version)."
