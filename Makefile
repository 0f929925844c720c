# `make demo` and `make test` set up all that they need in .venv. GPU=1 adds the NVIDIA extra.
PYTHON ?= python3
BIN := .venv/bin
APP := $(wildcard edge/web/*.json edge/web/*.js edge/web/*.html) $(shell find edge/web/src -type f)

.PHONY: demo test lint

demo: .venv/.base $(if $(GPU),.venv/.gpu)
	$(BIN)/walksplat demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tools/typecheck.sh
	npm --prefix edge/web run check

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "walksplat needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml setup.py $(APP) | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.gpu: pyproject.toml | .venv/.base
	$(BIN)/pip install -e '.[gpu]'
	touch $@

.venv/.dev: pyproject.toml tests/readers/package.json | .venv/.base
	$(BIN)/pip install -e '.[dev]'
	for v in 10 11; do \
		$(BIN)/pip install --no-deps --upgrade --target .venv/tensorrt-$$v "tensorrt-cu13-bindings==$$v.*" \
		|| echo "No TensorRT $$v bindings for this system: their tests will skip"; done
	npm --prefix tests/readers install --no-package-lock --ignore-scripts
	touch $@
