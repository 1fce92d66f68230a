#!/usr/bin/env bash
# Writes three files here. Set TENSORGEN_SERVER=HOST:PORT to have a server do the work.
set -euo pipefail

tensorgen linspace -1 1 5
tensorgen normal 1M --seed 1 --low -2 --high 2
tensorgen randperm 1e12 --seed 7 --select 1e11:100_000_000_004 --json
tensorgen uniform 1024 4096 --low -0.02 --high 0.02 --seed 1 --dtype bf16 -o weights.safetensors
tensorgen randperm 50k --seed 42 --profile torch-exact -o order.npy

tensorgen export "$(dirname "$0")/init.json" -o model.safetensors
tensorgen verify model.safetensors
