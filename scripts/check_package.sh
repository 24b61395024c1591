#!/bin/sh
# Build the package, install it in each way with only its required dependencies, and run it from
# outside the checkout. Give the Pythons to try, oldest first: check_package.sh python3.11 python3.13
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
[ $# -gt 0 ] || set -- python3

"$1" -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --outdir dist "$root" >/dev/null

for python in "$@"; do
  "$python" -m venv --clear env
  for source in dist/*.whl dist/*.tar.gz "git+file://$root"; do
    echo "== $python: $source"
    env/bin/pip install --quiet "$source"
    env/bin/primref check elu gelu softmax --dtype float32
    env/bin/primref show sinc >/dev/null # It reads the package's data files.
    env/bin/pip uninstall --quiet --yes primref
  done
done

echo "== $1: the tests, with every dependency at its lower bound"
"$1" -m venv --clear env
oldest=$(grep -oE '"[a-z_]+>=[0-9.]+"' "$root/pyproject.toml" | grep -vE 'hatchling|pytest' | tr -d '"' | sed 's/>=/==/')
# shellcheck disable=SC2086
env/bin/pip install --quiet dist/*.whl $oldest pytest pytest-xdist 'dask[distributed]'
cd "$root"
"$work/env/bin/pytest" -q -n auto --ignore=tests/conformance
