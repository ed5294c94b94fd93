VENV ?= tools/venv
BIN = $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# The environment is installed without bytecode, which Python then caches as it goes.
unexport PYTHONDONTWRITEBYTECODE

# Tracked or not yet added, but never inside a virtual environment or a recipe's output.
SCRIPTS = .ci/run $(shell find tools egs -name 'venv*' -prune -o -name exp -prune \
	-o -type f -name '*.sh' -print)

.PHONY: demo test lint pytest installs bench matrix venv

demo: venv
	cd egs/mini_an4/asr1 && ./run.sh

test: lint pytest

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)

pytest: venv
	$(BIN)/python -m pytest $(ARGS)

installs: venv
	$(BIN)/python -m pytest -m installs test/test_installs.py $(ARGS)

bench:
	EXTRAS=recipes,bench tools/make_venv.sh $(VENV)
	$(BIN)/python -m tools.benchmarks $(ARGS)

matrix:
	tools/matrix.sh $(ARGS)

venv:
	@tools/make_venv.sh $(VENV)
