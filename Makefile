PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow lint setup

# The last two runs are one real SGLang bug: red on one release, and green on the next.
demo: setup
	$(BIN)/slotsim specimens
	$(BIN)/slotsim run refusal-leak; test $$? = 1
	$(BIN)/slotsim run lazy-donation-starved --engine 0.5.22; test $$? = 1
	$(BIN)/slotsim run lazy-donation-starved --engine 0.5.23

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -q -m "not slow"

test-slow: setup
	$(BIN)/pytest -n 2 --dist loadfile -q -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(VENV)/installed

# The pins are for this environment only. Users keep their own torch and transformers.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0 transformers==5.19.0 openai==2.8.0 -e '.[sglang,ray,dev]'
	touch $@

-include gpu.mk
