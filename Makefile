PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := .tools/peers
SUITES := $(patsubst tests/suites/%/requirements.txt,%,$(wildcard tests/suites/*/requirements.txt))
TASK_LIBRARIES := aviary gem minigrid nemo_gym openenv skyrl_gym textarena verifiers verifiers_legacy
NEW_PYTHON := .tools/python3.13
PROTO := proto/envwire/v1/envwire.proto
PROTO_OUT ?= client
PROGRAMS := $(abspath .tools/programs)
CONDA_PACKAGES := docker-compose grpcurl kubernetes-client
DEBIAN_PACKAGES := bubblewrap chromium default-jre-headless docker.io haproxy iproute2 iptables nginx-light \
	shellcheck slurm-client slurmctld slurmd protobuf-compiler protoc-gen-go protoc-gen-go-grpc golang-go \
	golang-github-golang-protobuf-1-5-dev golang-google-grpc-dev golang-google-protobuf-dev

export PATH := $(PATH):$(PROGRAMS)/bin
# The tests start hundreds of interpreters, which would each compile envwire again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-integration test-slow soak sweep lint format proto lock install bench bench-adapters system-packages
.PRECIOUS: .tools/suites/%/.installed

run: $(VENV)/.runnable
	$(BIN)/envwire serve --config examples/catalogue.toml

demo: .tools/suites/trl/.installed
	.tools/suites/trl/bin/python examples/training/demo.py

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 4 --dist loadfile $(ARGS)

test-integration: system-packages test-slow $(SUITES:%=suite-%)

test-slow: $(INSTALLED)
	$(BIN)/pytest -m integration $(ARGS)

# A suite tests against one library, in a virtual environment of its own: their pins conflict.
suite-%: .tools/suites/%/.installed
	.tools/suites/$*/bin/python -m pytest tests/suites/$* $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m benchmarks.soak --minutes 20

sweep: $(INSTALLED) $(foreach suite,gem minigrid textarena,.tools/suites/$(suite)/.installed)
	$(BIN)/python -m tests.sweep $(ARGS)

# Tests skip without these. Debian's are installed only as root, and only where that starts no service.
system-packages:
	@if [ "$$(id -u)" = 0 ] && [ ! -d /run/systemd/system ] && command -v apt-get >/dev/null && \
		! dpkg --status $(DEBIAN_PACKAGES) >/dev/null 2>&1; \
	then apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --yes --no-install-recommends $(DEBIAN_PACKAGES); fi
	@if command -v micromamba >/dev/null && [ "$$(cat $(PROGRAMS)/.installed 2>/dev/null)" != "$(CONDA_PACKAGES)" ]; \
	then micromamba create --quiet --yes --prefix $(PROGRAMS) -c conda-forge $(CONDA_PACKAGES) && \
		echo $(CONDA_PACKAGES) > $(PROGRAMS)/.installed; fi

bench: $(INSTALLED) $(PEERS)/.installed
	$(BIN)/python -m benchmarks --peers $(PEERS) $(ARGS)

bench-adapters: $(INSTALLED) $(TASK_LIBRARIES:%=.tools/suites/%/.installed)
	$(BIN)/python -m benchmarks.adapters $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint proto
	$(BIN)/buf format --diff --exit-code proto
	$(BIN)/buf breaking proto --against tests/stored/protocol.binpb

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/buf format --write proto

# Code from the old generator loads on protobuf 4 to 7; only the new one types asyncio stubs rightly.
proto: $(INSTALLED)
	$(BIN)/uv tool run --quiet --python '>=3.10,<3.13' --from grpcio-tools==1.62.3 --with 'setuptools<81' \
		python -W ignore -m grpc_tools.protoc -I proto --python_out=$(PROTO_OUT) --grpc_python_out=$(PROTO_OUT) $(PROTO)
	$(BIN)/uv tool run --quiet --python $(BIN)/python --from grpcio-tools==1.86.1 --with mypy-protobuf==5.1.0 \
		python -m grpc_tools.protoc -I proto --mypy_out=quiet:$(PROTO_OUT) --mypy_grpc_out=quiet:$(PROTO_OUT) $(PROTO)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --extra all --group dev --no-annotate \
		--custom-compile-command 'make lock' pyproject.toml --output-file requirements.lock

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.runnable: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock \
		--editable '.[eval,gymnasium,huggingface,reasoning-gym,ui]'
	touch $@

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock --editable .
	@# Only for the chat templates in its wheel, which the parsers' tests read. It is never imported.
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --python-version 3.11 trl==1.21.0
	touch $@

$(PEERS)/.installed: benchmarks/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(PEERS)/bin/python -r benchmarks/requirements.txt
	touch $@

# pip goes first for torch, as it honours a machine's setting for where the CPU build is.
.tools/suites/%/.installed: tests/suites/%/requirements.txt pyproject.toml | $(BIN)/uv
	PATH="$$PATH:$(abspath $(NEW_PYTHON))/bin" $(BIN)/uv venv --quiet --clear \
		--python "$$(cat $(<D)/.python-version 2>/dev/null || echo $(BIN)/python)" $(@D)
	if torch=$$(grep '^torch==' $<); then $(BIN)/pip --python $(@D)/bin/python install --quiet $$torch; fi
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --group test -r $<
	if [ -f $(<D)/no-deps.txt ]; then $(BIN)/uv pip install --quiet --python $(@D)/bin/python --no-deps -r $(<D)/no-deps.txt; fi
	touch $@

# NeMo Gym needs a recent 3.13. Without micromamba, uv downloads one.
.tools/suites/nemo_gym/.installed: | $(if $(shell command -v micromamba),$(NEW_PYTHON))
$(NEW_PYTHON):
	micromamba create --quiet --yes --prefix $(abspath $@) -c conda-forge 'python=3.13.16=*_cp313'
