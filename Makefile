PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: bench demo test

$(BIN)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(BIN)/.installed
	$(BIN)/sesamoid demo -o demo

test: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

$(PEERS)/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/python -m pip install --quiet --requirement $<
	touch $@

# make bench ARGS="--data COHORT"
bench: $(BIN)/.installed $(PEERS)/.installed
	$(BIN)/python benchmarks/solvers.py --peers $(PEERS)/python
	$(BIN)/python benchmarks/compare.py --peers $(PEERS)/python $(ARGS)
