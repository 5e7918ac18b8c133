#!/usr/bin/env bash
# Runs the tests of Hugging Face hosts under the oldest or the newest transformers that we support.
# Usage, in the project's environment: tools/check_transformers.sh OLDEST|NEWEST [pytest options]
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(sed -n "s/^$1 = \"\(.*\)\"/\1/p" projects/ScarfDETR/scarf_detr/modeling/hub/library.py)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m venv --system-site-packages --without-pip "$work"
"$work/bin/python" -m pip install --quiet --no-compile "transformers[kernels]==${version:?}"
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 # they may be of packages that this has just replaced
OMP_NUM_THREADS=1 "$work/bin/python" -m pytest --quiet -p no:cacheprovider --basetemp "$work/tests" \
    tests/modeling/test_hub.py "${@:2}"
echo "Hosts work under transformers $version."
