PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test lint demo bench parity soak clean

# Most tests wait on a control plane, so four workers keep two cores busy.
# tests/support/order.py sets the order.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q scheduler
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(INSTALLED)
	@$(BIN)/loadline demo $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m tests.bench $(ARGS)

parity: $(INSTALLED)
	$(BIN)/python -m tests.parity $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.faults.soak $(ARGS)

clean:
	rm -rf .venv build *.egg-info

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@
