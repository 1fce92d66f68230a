# Warns of a library's new release before users meet it, and shows when the cap on Numba can be raised.
name: Newest releases

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: libraries, target: test, packages: ""}
          - {name: frameworks, target: test-frameworks, packages: torch paddlepaddle jax torchdata}
          - {name: trainers, target: test-frameworks, packages: lightning accelerate transformers torchdata}
    name: ${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - run: make test-newest PACKAGES="$PACKAGES" TARGET="$TARGET"
        env:
          PACKAGES: ${{ matrix.packages }}
          TARGET: ${{ matrix.target }}
          PIP_NO_CACHE_DIR: "1"
