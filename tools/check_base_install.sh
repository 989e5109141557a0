#!/usr/bin/env bash
# Checks the wheel, without extras and outside the checkout, on each Python version given.
# Run it as: ./run tools/check_base_install.sh 3.10 3.15
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
max_environment_megabytes=800

work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"
unset PYTHONPATH # ./run puts the checkout's sources on it
export UV_CACHE_DIR=$root/.run/cache/uv UV_SYSTEM_CERTS=1
uv build --quiet --wheel --out-dir dist "$root"

for version in "$@"; do
  echo "Checking the base install on Python $version ..."
  PYTHONPATH=$root/.run/bundled/installers python "$root/tools/conda_env.py" \
    --cache "$PWD/conda-cache" --prefix "$PWD/python-$version" "python=$version"
  environment=$PWD/venv-$version
  uv venv --quiet --python "python-$version/bin/python" "$environment"
  uv pip install --quiet --compile-bytecode --python "$environment" dist/*.whl

  "$environment/bin/python" "$root/tests/base_install.py"
  megabytes=$(du -sm "$environment" | cut -f1)
  echo "The environment takes $megabytes MB; the limit is $max_environment_megabytes MB."
  ((megabytes < max_environment_megabytes))
done
