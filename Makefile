# Every target sets up what it needs. Only Python 3.11+ and a C++20 compiler must be there already.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
MXNET := build/mxnet
PYTORCH := build/pytorch
PIP := $(BIN)/python -m pip install --quiet
NATIVE := $(shell find src -name '*.cpp' -o -name '*.h') src/plait/ops/backends/formulas.cuh
FORMATTED := $(NATIVE) $(shell find src tests -name '*.cu' -o -name '*.cuh') \
             $(shell find tests benchmarks -name '*.cpp' -o -name '*.h')

# Hundreds of tests start a Python of their own, and each would otherwise compile all of Plait again.
export PYTHONDONTWRITEBYTECODE :=

.PHONY: stress quick test test-cupy stand-in test-torch test-versions package-check
.PHONY: mutants sanitize generate lint format bench gpu-check gpu-wheels build clean
.PHONY: test-lag test-operator record-mxnet record-pytorch

stress: build
	$(BIN)/plait stress

PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal
test: build $(VENV)/.group-test
	$(PYTEST)

# For use between edits: the scheduler's order and every operator on the CPU, in under a minute.
QUICK := $(addprefix tests/, arrays autograd ndarray ops/test_conformance.py serialization \
           ops/dispatch/test_dispatch.py np/test_engine.py np/test_sweep.py \
           engine/test_closures.py engine/test_order.py engine/test_ranges.py)
quick: build $(VENV)/.group-test
	$(PYTEST) -q $(QUICK)

# The tests on a machine that seems busy, to find those that assume which thread is quicker.
LAGGING ?= both
TESTS ?= tests/engine
test-lag: build $(VENV)/.group-test build/lag.so
	LAGGING=$(LAGGING) LD_PRELOAD=$(abspath build/lag.so) $(PYTEST) -q $(TESTS)

build/lag.so: tests/lag/lag.cpp
	$(CXX) -std=c++20 -O2 -shared -fPIC -ftls-model=initial-exec $< -o $@

# One operator's generated tests, its CUDA kernels, and the lists that must include it.
LISTS := tests/interface/test_interface.py tests/declared/test_coverage.py \
         tests/recorded/edges/test_edges.py::test_every_differentiable_operator_is_swept_or_has_a_reason
test-operator: generate $(VENV)/.group-test
	$(if $(OPERATOR),,$(error Name the operator, as in: make test-operator OPERATOR=erf))
	$(BIN)/python -m pytest -q tests/ops tests/on_gpu tests/recorded -k "$(OPERATOR)"
	$(BIN)/python tests/stand_in $(BIN)/python -m pytest -q tests/stand_in/check_operators.py \
	    -k "$(OPERATOR)"
	$(BIN)/python -m pytest -q $(LISTS)

record-mxnet: $(MXNET)/.created
	$(MXNET)/bin/python tests/recorded/record.py $(FAMILIES)

record-pytorch: $(PYTORCH)/.created
	$(PYTORCH)/bin/python tests/recorded/edges/record.py

# The real CuPy, on two stand-in GPUs. The first test builds what they need, under build/.
test-cupy: build $(VENV)/.group-test $(VENV)/.group-cupy
	$(BIN)/python tests/stand_in --gpus 2 $(BIN)/python -m pytest -m cupy --timeout 600 \
	    tests/with_cupy tests/stand_in/test_stand_in.py

# Any program, on two stand-in GPUs that run the real kernel sources on the host.
RUN ?= $(BIN)/plait stress --device gpu --patience 300
stand-in: build $(VENV)/.group-test $(VENV)/.group-cupy
	$(BIN)/python tests/stand_in --gpus 2 --cupy $(RUN)

test-torch: build $(VENV)/.group-test $(VENV)/.group-torch
	$(BIN)/python -m pytest -m torch

OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.13
test-versions: $(VENV)/.created
	$(BIN)/python scripts/check_versions.py oldest $(OLDEST_PYTHON) $(PYTEST_ARGS)
	$(BIN)/python scripts/check_versions.py newest $(NEWEST_PYTHON) $(PYTEST_ARGS)

package-check: $(VENV)/.group-package
	$(BIN)/python scripts/check_package.py $(INSTALLS)

# These two compile cores of their own, under build/.
mutants: build
	$(BIN)/python scripts/mutants.py $(MUTANTS)

sanitize: build $(VENV)/.group-test
	$(BIN)/python scripts/sanitize.py $(SANITIZERS)

bench: build $(VENV)/.group-bench $(MXNET)/.created
	$(BIN)/python benchmarks/compare.py --mxnet $(MXNET)/bin/python --chart build/performance.svg
	$(BIN)/python benchmarks/scaling.py --mxnet $(MXNET)/bin/python
	$(BIN)/python benchmarks/networks.py --mxnet $(MXNET)/bin/python
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/expressions.py
	$(BIN)/python benchmarks/linalg.py
	$(BIN)/python benchmarks/training.py --mxnet $(MXNET)/bin/python
	$(BIN)/python benchmarks/small_calls.py
	$(BIN)/python benchmarks/locks.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/gpu_host_cost.py

# This one downloads nothing. It uses .venv if there is one, and else what $(PYTHON) has installed.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
WHEELS ?= build/wheels
gpu-check:
	$(GPU_PYTHON) scripts/gpu_check.py --wheels $(WHEELS) $(if $(LOGS),--logs $(LOGS)) $(STAGES)

# What a GPU machine with no network usually lacks. Run this elsewhere, and copy the folder there.
gpu-wheels: $(VENV)/.created
	$(BIN)/python -m pip download --quiet --no-deps --only-binary=:all: --dest $(WHEELS) scipy-openblas32

generate: build
	$(BIN)/python scripts/generate

lint: build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
	@echo "Native includes run one way:"
	! grep -rnE '#include "(ops|arrays|autograd|np)/' src/plait/engine
	! grep -rnE '#include "(arrays|autograd|np)/' src/plait/ops
	! grep -rnE '#include "(autograd|np)/' src/plait/arrays
	! grep -rnE '#include "np/' src/plait/autograd

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(FORMATTED)

build: $(VENV)/.built

clean:
	rm -rf $(VENV) build

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

# MXNet needs a NumPy so old that it has no build for Pythons after 3.11.
MXNET_PYTHON ?= python3.11
$(MXNET)/.created:
	$(MXNET_PYTHON) -m venv $(MXNET)
	$(MXNET)/bin/python -m pip install --quiet mxnet==1.9.1 numpy==1.23.5
	touch $@

# The version that made tests/recorded/edges/pytorch.json, so that a new case changes no other.
$(PYTORCH)/.created:
	$(PYTHON) -m venv $(PYTORCH)
	$(PYTORCH)/bin/python -m pip install --quiet torch==2.13.0 numpy mpmath
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(PIP) --group $*
	touch $@

$(VENV)/.built: $(NATIVE) CMakeLists.txt $(VENV)/.group-build
	@echo "Compiling the core; the first time takes a few minutes."
	PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation --editable .
	touch $@
