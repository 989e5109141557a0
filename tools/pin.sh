#!/usr/bin/env bash
# Pins the latest releases: requirements/conda.txt from conda.in and .python-version, and
# requirements/pip.txt from pyproject.toml and bundled.in. Run it as ./run tools/pin.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
python_version=$(<.python-version)

conda_pins=$(PYTHONPATH=.run/bundled/installers python tools/conda_env.py \
  --cache .run/cache/conda --file requirements/conda.in "python=$python_version" "python_abi=*=*_cp${python_version/./}")
printf '%s\n' "# Written by tools/pin.sh, as name=version=build." "$conda_pins" >requirements/conda.txt

pip_pins=$(uv pip compile --quiet --system-certs --cache-dir .run/cache/uv --no-header --no-annotate \
  --python-version "$python_version" --all-extras pyproject.toml requirements/bundled.in)
printf '%s\n' "# Written by tools/pin.sh. Constraints: a package is installed only when needed." "$pip_pins" \
  >requirements/pip.txt
