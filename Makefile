PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
IMAGE_TESTS := tests/project/test_image.py
OLDEST := .tools/oldest
OLDEST_TRAINER_TESTS := $(foreach name,accelerate lightning transformers init_models,tests/training/test_$(name).py)
TARGET := test

.PHONY: run test test-rest test-frameworks test-system test-image test-oldest test-newest lint docs stubs bench

run: $(VENV)/has-server
	$(BIN)/tensorgen serve --http-listen 127.0.0.1:8080 $(ARGS)

# Tests start many processes, which should not each compile our source.
test: $(VENV)/has-test
	$(BIN)/python -m compileall -q client server
	$(BIN)/pytest -n 2 --dist loadscope $(ARGS)

# What `test` leaves out. Trainers fork, so they get a process in which no other test has left a channel open.
test-rest: test-frameworks test-system test-image

test-frameworks: $(VENV)/has-test $(VENV)/has-trainers
	$(BIN)/pytest -m 'frameworks and not trainers' $(ARGS)
	$(BIN)/pytest -m trainers $(ARGS)

# These two need the programs that .ci/setup installs.
test-system: $(VENV)/has-test $(VENV)/has-nvrtc
	$(BIN)/pytest -n 2 --dist loadfile -m '(slow or system) and not frameworks and not trainers' --ignore $(IMAGE_TESTS) $(ARGS)

test-image: $(VENV)/has-test
	$(BIN)/pytest -m system $(IMAGE_TESTS) $(ARGS)

# The tests with the lowest version of each dependency and extra, and with the oldest trainers. CuPy needs a newer NumPy.
test-oldest: $(OLDEST)/has-floors
	$(OLDEST)/bin/pytest -n 2 --dist loadscope $(ARGS)
	$(OLDEST)/bin/pytest -m trainers $(OLDEST_TRAINER_TESTS) $(ARGS)

$(OLDEST)/has-floors: pyproject.toml
	rm -rf $(OLDEST)
	$(PYTHON) -m venv $(OLDEST)
	sed -nE '/^dependencies/,/^lint/p' $< | grep -oE '"[a-z_-]+(\[[a-z]+\])?>=[0-9.]+' | \
		sed -E 's/"|\[.*\]//g; s/>=/==/' > $(OLDEST)/floors.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/floors.txt --editable '.[test,opencl,oldest-trainers]'
	touch $@

# TARGET with the newest Numba and ml_dtypes, past their limits, and the newest of any PACKAGES. All else has no limit.
test-newest:
	rm -rf .tools/newest
	$(MAKE) VENV=.tools/newest .tools/newest/has-test $(if $(filter test-frameworks,$(TARGET)),.tools/newest/has-trainers)
	.tools/newest/bin/pip install --quiet --upgrade numba ml_dtypes $(PACKAGES)
	$(MAKE) VENV=.tools/newest $(TARGET)

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the site in build/site. A broken link, anchor or docstring fails it.
docs: $(VENV)/has-docs
	$(BIN)/mkdocs build

stubs: $(VENV)/has-server
	PYTHON=$(PYTHON) scripts/generate-stubs.sh
	$(BIN)/python scripts/describe_operations.py > server/tensorgen_server/arguments/operations.json

bench: $(VENV)/has-bench .tools/mosaic
	$(BIN)/python -m benchmarks $(ARGS)

.tools/mosaic: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --target $@ mosaicml-streaming==0.13.0

# $(VENV)/has-NAME marks that the extra NAME is installed.
$(VENV)/has-server: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
