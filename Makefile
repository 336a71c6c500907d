# Each target sets up whatever it needs, in .venv/ and .tools/, and says what it installs.
# Pass options in ARGS, as in `make test ARGS="-k jackknife"` or `make run ARGS="--port 9000"`.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(PYTHON) scripts/install.py
COMPILE := .tools/uv/bin/uv pip compile --quiet --universal --python-version 3.11 \
	--fork-strategy fewest --no-header --no-annotate $(ARGS)

export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/generator/bin

.PHONY: run test lint benchmark pins
.DELETE_ON_ERROR:

run: .venv/requirements.txt
	@$(INSTALL) programs redis-server
	@exec $(BIN)/python scripts/demo.py $(ARGS)

test: .venv/requirements-dev.txt .tools/generator/requirements-generator.txt
	@$(INSTALL) programs redis-server --optional weed chromium docker-compose
	@echo "Compiling the kernels. This is slow only the first time."
	@$(BIN)/python -c "from restrap.core.jit import load_kernels; load_kernels()"
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/requirements-dev.txt
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m restrap_api.openapi --check

benchmark: .venv/requirements-dev.txt .tools/peers/requirements-peers.txt
	@$(INSTALL) programs Rscript
	$(BIN)/python -m benchmarks $(ARGS)

pins: .tools/uv/bin/uv
	$(COMPILE) pyproject.toml -o requirements.txt
	$(COMPILE) pyproject.toml --group dev --all-extras -c requirements.txt -o requirements-dev.txt
	$(COMPILE) --group generator -o requirements-generator.txt
	$(COMPILE) --group peers -o requirements-peers.txt

# An environment keeps a copy of the pins that it was given, so make knows when they have moved.
.venv/%.txt: %.txt pyproject.toml
	@$(INSTALL) packages .venv --requirement $< --editable .
	@cp $< $@

.tools/generator/%.txt: %.txt
	@$(INSTALL) packages .tools/generator --requirement $<
	@cp $< $@

.tools/peers/%.txt: %.txt
	@$(INSTALL) packages .tools/peers --requirement $<
	@cp $< $@

.tools/uv/bin/uv:
	@$(INSTALL) packages .tools/uv uv
