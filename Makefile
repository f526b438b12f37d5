PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run demo test lint dist bench chaos

install: .venv/installed

.venv/installed: requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

run: install
	$(BIN)/openclaw-web serve $(ARGS)

demo: install
	$(BIN)/openclaw-web serve --demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -ra $(ARGS)

# These load Django's settings, which must not touch a real home folder.
lint: export OPENCLAW_WEB_HOME := $(CURDIR)/.venv/lint-home
lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/openclaw-web makemigrations --check --dry-run

dist: install
	$(BIN)/hatchling build --target wheel
	cd openclaw_web/client && ../../$(BIN)/hatchling build --target wheel --directory ../../dist

bench: install
	$(BIN)/python -m bench $(ARGS)

chaos: install
	$(BIN)/python -m bench.chaos $(ARGS)
