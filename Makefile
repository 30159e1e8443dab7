# pyenv follows .python-version by itself; elsewhere that release may not be the default one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
# Bytecode is written on first import, which is quicker than compiling all of PyTorch at install.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
PEERS := .venv-peers/bin
# ANTsPy has no build for a later release.
PEER_PYTHON ?= PYENV_VERSION=3.13 python3.13
LOWEST := .venv-lowest/bin

.PHONY: bench demo lint test test-lowest test-model test-rest

$(BIN)/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(BIN)/.installed
	$(BIN)/sesamoid demo -o demo

# Training takes most of the time, so its tests run beside the other checks.
test: $(BIN)/.installed
	$(MAKE) --jobs 2 test-model test-rest

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-model: $(BIN)/.installed
	$(BIN)/pytest tests/model

test-rest: lint
	$(BIN)/pytest --ignore tests/model

$(LOWEST)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv-lowest
	grep -o '"[a-z][a-z0-9-]*\(\[[a-z]*\]\)\?>=[0-9.]*"' pyproject.toml | tr -d '"' | sed 's/>=/==/' \
		> .venv-lowest/lowest.txt
	$(LOWEST)/python -m pip install --quiet --no-compile --prefer-binary --constraint constraints.txt \
		--requirement .venv-lowest/lowest.txt --editable . meshio pytest selenium
	touch $@

# The tests, with the oldest release of each library that pyproject.toml allows:
# make test-lowest ARGS=tests/io
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/pytest $(ARGS)

$(PEERS)/.installed: benchmarks/peers.txt
	$(PEER_PYTHON) -m venv --clear .venv-peers
	$(PEERS)/python -m pip install --quiet --no-compile --requirement $<
	touch $@

# make bench ARGS="--data COHORT"
bench: $(BIN)/.installed $(PEERS)/.installed
	$(BIN)/python benchmarks/solvers.py --peers $(PEERS)/python
	$(BIN)/python benchmarks/compare.py --peers $(PEERS)/python $(ARGS)
