PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test check coverage docs

# Status 1 is "regressed", which is what the example is there to show.
demo: $(READY)
	@$(BIN)/markscheme run examples/essay-feedback; test $$? -eq 1
	@echo; $(BIN)/markscheme audit --prompt --variant strict --eval examples/essay-feedback

# Many tests start processes, and each would compile the source again where Python may not write bytecode.
test: $(READY)
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# The lines and branches that `make test` runs in its own processes. The pages are in htmlcov/.
coverage: $(READY)
	$(BIN)/pytest -q -n auto --cov --cov-report=term:skip-covered --cov-report=html

# Rewrites the reference tables in docs/, and markscheme/types.py, from the code.
docs: $(READY)
	$(BIN)/python tests/manual/reference.py
	$(BIN)/python tests/manual/eval_types.py

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	@touch $@
