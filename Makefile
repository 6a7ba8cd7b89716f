PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
INSTALLED := .venv/installed
DEVELOPING := .venv/installed-dev

.PHONY: reproduce setup setup-dev test test-slow test-real test-slurm sweep lint constraints

reproduce: $(INSTALLED)  ## Train the default studies, and write reports/index.html
	$(BIN)/snakemake --cores $(CORES)

setup: $(INSTALLED)  ## Only install

setup-dev: $(DEVELOPING)  ## Also install what the tests and the linters need

test: $(DEVELOPING)  ## Needs no network
	$(PYTEST)

test-slow: $(DEVELOPING)  ## Whole studies, the wheel, fresh compiles and Triton. Needs no network
	$(PYTEST) -m 'slow and not real'

test-real: $(DEVELOPING)  ## Downloads pretrained models
	$(PYTEST) -m real

test-slurm: $(DEVELOPING)  ## Needs root, and Debian's slurm-wlm, munge and iproute2
	$(BIN)/pip install --constraint constraints.txt --editable '.[slurm]'
	$(BIN)/pytest -m slurm

sweep: $(DEVELOPING)  ## Check the adapter on every model type, and list them in docs/models.md
	$(BIN)/python -m tests.models.sweep

lint: $(DEVELOPING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow geoaft/workflow/starter
	$(BIN)/lint-imports

# Pin what .venv holds now. A label such as +cpu would not resolve everywhere, and a CUDA build of
# torch pins its own triton and NVIDIA libraries.
constraints:
	$(BIN)/pip freeze --exclude-editable --exclude triton | sed -E 's/\+.*//; /^(cuda|nvidia)-/d' > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("GeoAFT needs Python 3.15 or later; try: make PYTHON=python3.15" if sys.version_info < (3, 15) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

$(DEVELOPING): $(INSTALLED)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
