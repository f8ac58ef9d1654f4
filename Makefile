PYTHON ?= python3

.PHONY: demo test lint benchmark docs

demo: .venv-demo/installed
	@.venv-demo/bin/mercer compare examples/data/penguins_2007.csv examples/data/penguins_2008.csv

# PyTorch's idle threads would spin on the cores of the other test processes.
test: .venv/installed
	OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark: .venv/installed
	.venv/bin/pip install --quiet --group benchmark
	.venv/bin/python -m benchmarks.speed $(ROWS)

docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build --strict --quiet

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[torch,features,dask]" --group test --group lint --group docs
	@touch $@
