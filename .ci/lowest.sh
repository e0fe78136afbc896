#!/usr/bin/env bash
# Runs the demo, and a little of all that has a dependency of its own, in the environment $1.
set -euo pipefail
venv=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
gemmary() { (cd "$work" && "$venv/bin/gemmary" "$@"); }

# Only the wheel's nvcc has an NVVM to report. A toolkit's would hide a failure to find it.
gemmary doctor | grep NVVM
gemmary demo | tail -n 1
gemmary init
gemmary schema >/dev/null
gemmary check ops.yaml
gemmary list ops.yaml
gemmary profile ops.yaml --m 70 --n 33 --k 96 --device emulator --output profile.csv --plot p.svg
gemmary docs ops.yaml --measurements profile.csv
"$venv/bin/pytest" --quiet tests/manifest tests/runtime/test_protocols.py \
  tests/runtime/test_drivers.py tests/toolchain/test_cluster.py

export PYTHONPATH=$venv/cu12
gemmary doctor | grep NVRTC
"$venv/bin/pytest" --quiet tests/toolchain/test_cu12.py
