#!/bin/sh
# Check a C kernel through files. The middle step needs no Python, so it could run on a board.
set -eu
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

primref check sigmoid --dtype float32 --export "$work/calls.safetensors"

cc -O2 "$here/sigmoid.c" "$here/run_calls.c" -lm -o "$work/run_calls"
"$work/run_calls" "$work/calls.safetensors" "$work/results.safetensors"

primref check sigmoid --calls "$work/calls.safetensors" --results "$work/results.safetensors"
