# Needs only Python 3.11 to 3.13 and make. Everything is installed into .venv.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install --quiet
DATA ?= ../shared/data

.PHONY: help install demo test lint bench drill

help:
	@echo "make demo     load two handbooks and answer a question from each"
	@echo "make test     run the quick tests (ARGS=--slow for all that CI runs)"
	@echo "make lint     run ruff, mypy, import-linter and the migration check"
	@echo "make bench    run the benchmarks on the data sets in DATA (ARGS names some)"
	@echo "make drill    run the fault drill (ARGS such as --seed 2)"
	@echo "make .env     write new secrets for docker compose"

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "Crewkeep needs Python 3.11 to 3.13. Name one with PYTHON=/path/to/python."; exit 1; }
	@echo "Installing Crewkeep into .venv. This takes a few minutes the first time."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(INSTALL) --editable .
	@touch $@

.venv/group-%: .venv/installed
	$(INSTALL) --constraint requirements.txt --group $*
	@touch $@

demo: .venv/installed
	@$(BIN)/crewkeep demo

test: .venv/group-test
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: export CREWKEEP_HOME = $(CURDIR)/.venv/lint-home
lint: .venv/group-test .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/crewkeep makemigrations --check --dry-run

bench: .venv/group-test .venv/group-peers
	$(BIN)/python -m benchmarks --data $(DATA) $(ARGS)

drill: .venv/group-test
	$(BIN)/python -m tests.drill $(ARGS)

.env:
	@umask 077; $(PYTHON) -c 'import re, secrets, sys; \
		sys.stdout.write(re.sub(r"(?m)^(\w+=)$$", lambda line: line[1] + secrets.token_hex(32), sys.stdin.read()))' \
		< .env.example > $@
	@echo "Wrote .env with new secrets."
