PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin
# Modules are compiled as they are first used. If that were not kept, every process would take seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book lab test test-lowest lint notebooks clean

book: .venv/installed  ## execute every notebook, then build _build/html
	$(BIN)/bdlsparse book --profile $(PROFILE)

lab: .venv/installed  ## open the chapters in JupyterLab
	$(BIN)/jupyter lab notebooks

test: lint  ## the linters, pytest, and nbval over every notebook at the smoke profile
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder tests --nbval-lax notebooks

test-lowest: .venv/installed  ## the package's tests, with the oldest dependencies that pyproject.toml allows
	$(PYTHON) -m venv .venv/lowest
	.venv/lowest/bin/pip install --quiet uv
	.venv/lowest/bin/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[dask]"
	.venv/lowest/bin/uv pip install --quiet --python .venv/lowest hypothesis psutil pytest pytest-xdist torchmetrics
	.venv/lowest/bin/pytest --numprocesses 2 --dist loadgroup tests $(addprefix --ignore tests/,book test_cli.py test_install.py test_template.py)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: .venv/installed  ## after editing notebooks/*.py: refresh the committed .ipynb files
	$(BIN)/jupytext --quiet --update --to ipynb notebooks/*.py
	$(BIN)/bdlsparse book --profile quick --update
	$(BIN)/python scripts/draw_headline.py

clean:
	rm -rf _build

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit('bdlsparse needs Python 3.11 or newer: try make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable .
	touch $@
