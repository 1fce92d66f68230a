name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # A runner has 14 GB of disk. PyPI's torch brings CUDA, and so does the CUDA image, so they never share one.
        stage: [tests, frameworks, oldest, system, image]
    name: ${{ matrix.stage }}
    env:
      PIP_NO_CACHE_DIR: "1"
      TEST_CUDA_EXTRA: cuda13  # the image with cuda12 takes 13 GB to build
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # the checks run earlier releases
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: actions/setup-node@v4
        with: {node-version: "20"}
      - uses: mamba-org/setup-micromamba@v2
      # The image test builds a root file system and mounts it read-only.
      - run: sudo --preserve-env env "PATH=$PATH" bash .ci/run ${{ matrix.stage }}

  other-pythons:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        python: ["3.10", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - run: make test
