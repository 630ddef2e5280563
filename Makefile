PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin

# The tests start hundreds of processes, and without bytecode each would compile its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint setup

DEMO = $(VENV)/demo/sglang
GATE = $(BIN)/slotsim fuzz --engine $(DEMO) --base main --time 30 --workers 2

# One real SGLang bug is red on one release and green on the next. Then the gate judges two changes.
demo: setup
	$(BIN)/slotsim specimens
	$(BIN)/slotsim run refusal-leak; test $$? = 1
	$(BIN)/slotsim run lazy-donation-starved --engine 0.5.22; test $$? = 1
	$(BIN)/slotsim run lazy-donation-starved --engine 0.5.23
	$(BIN)/python benchmarks/gate/checkout.py $(DEMO) fit-wants-64-more
	$(GATE); test $$? = 1
	$(BIN)/python benchmarks/gate/checkout.py $(DEMO) rename-drop-unadmitted-match
	$(GATE)

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -q -m "not slow"

# By default the files with the fewest tests come last, and here those are the longest.
test-slow: setup
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -q -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(VENV)/installed

# The pins are for this environment only. Users keep their own torch and transformers.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(PIP_FLAGS) torch==2.13.0 transformers==5.19.0 openai==3.76.1 -e '.[sglang,vllm,ray,dev]'
	touch $@

-include gpu.mk
