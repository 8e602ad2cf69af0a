PYTHON ?= python3
RUN ?= runs/$@
BIN := .venv/bin

.PHONY: install test test-quick demo learn lint

install: .venv/installed

# One torch version, so that every checkout runs what was tested.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "skillrise needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time takes a few minutes."
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[train]"
	@touch $@

.venv/developing: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@

# Three on two cores, since many tests wait for a process of their own.
test: .venv/developing
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-quick: .venv/developing
	$(BIN)/pytest --numprocesses 2 -m "not slow" --quiet

demo: install
	$(BIN)/skillrise train examples/demo.toml --out "$(RUN)" --resume
	$(BIN)/skillrise eval "$(RUN)"

learn: install
	$(BIN)/skillrise learn examples/learn.toml --out "$(RUN)" --resume
	$(BIN)/skillrise report "$(RUN)"

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
