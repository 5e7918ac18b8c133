#!/usr/bin/env bash
# Installs the last commit into a new environment, and uses it from outside the checkout.
# Usage, with torch and Detectron2 on the PATH's python: tools/check_install.sh wheel|sdist|git
set -euo pipefail
source=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python -m venv --system-site-packages env
export PATH="$work/env/bin:$PATH"
flags=(--quiet --no-build-isolation --no-deps)
sdist() {
    git clone --quiet "$source" clone
    (cd clone && python -c "from setuptools import build_meta; build_meta.build_sdist('..')") >log
}
case "$1" in
wheel) sdist && pip wheel "${flags[@]}" ./*.tar.gz && package=$(echo ./*.whl) ;;
sdist) sdist && package=$(echo ./*.tar.gz) ;;
git) package="git+file://$source" ;;
*) echo "Give wheel, sdist or git." >&2 && exit 2 ;;
esac
pip install "${flags[@]}" --ignore-installed "$package"
rm -rf clone

python - <<'PYTHON'
import sys
from importlib.metadata import requires

from scarf_detr.ops import native

assert native.__file__.startswith(sys.prefix), native.__file__
assert "cpu" in native.KERNEL_DEVICES
assert "scipy" in requires("scarf-detr")
PYTHON
scarf-detr demo --output demo SOLVER.MAX_ITER 20
scarf-detr train --config-file demo.yaml --data demo/demo_scenes/data.yaml SOLVER.MAX_ITER 2
scenes=demo/demo_scenes/test
scarf-detr predict --weights road-r50 --output out \
    --visible $scenes/visible/test0000.png --infrared $scenes/infrared/test0000.png
echo "The $1 installs and works."
