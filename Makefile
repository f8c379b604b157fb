PYTHON ?= python3.14
READY := .venv/.ready
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro test lint check-lock

repro: $(READY)
	.venv/bin/dvc repro

test: $(READY)
	.venv/bin/pytest -n 2 --dist worksteal

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# `dvc repro --dry` exits 0 even when dvc.lock is stale, so its verdict is read from its output.
check-lock: $(READY)
	.venv/bin/dvc repro --dry --allow-missing | grep 'Data and pipelines are up to date.' \
		|| { echo 'dvc.lock is stale: run `make repro` and commit the result'; exit 1; }

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
