# Each target sets up its own environment in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile

.PHONY: demo test test-slow test-all lint docs

demo: $(VENV)/installed
	$(BIN)/sci-jax demo -o demo

test: $(VENV)/installed
	$(PYTEST)

test-slow: $(VENV)/installed
	$(PYTEST) -m slow

test-all: test test-slow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/installed
	rm -rf build/pages
	mkdir -p build/pages/sci_jax/training
	cp -R README.md CHANGELOG.md CONTRIBUTING.md CITATION.cff docs examples build/pages
	cp sci_jax/training/config.py build/pages/sci_jax/training
	$(BIN)/mkdocs build --strict

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev,tfds,cluster,cameras]'
	touch $@
