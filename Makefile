# Every target does its own set-up: a virtual environment in .venv, with the versions in constraints.txt.
PYTHON ?= python3
# The oldest libraries have no wheels for a later Python.
OLDEST_PYTHON ?= python3.11
BIN := .venv/bin
OLDEST := .venv-oldest/bin
WITH_GODOT_RL := PYTHONPATH=.venv/godot-rl $(BIN)/python
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test oldest frameworks engines sweep lint bench bench-godot stubs dashboards tools images check-install clean

demo: .venv/train.stamp  ## Train with and without demonstrations, through the death of a server
	$(BIN)/agent-client demo

# The tests start hundreds of processes. Where Python may not write bytecode, each would compile the source again.
test: .venv/dev.stamp  ## Run the tests
	$(BIN)/python -m compileall -q agent_client env_service tests/envs
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

oldest: .venv/dev.stamp .venv-oldest/stamp  ## Test the oldest libraries that pyproject.toml allows, alone and against the newest
	$(OLDEST)/python -m pytest tests/versions
	$(BIN)/python -m pytest tests/versions

frameworks:  ## Train RLlib, TorchRL and Tianshou through a server, in an environment of their own
	PYTHON=$(PYTHON) scripts/frameworks.sh $(ARGS)

engines: .venv/godot-rl.stamp  ## Train on the example games in Godot and Lua, which Debian's packages provide
	$(WITH_GODOT_RL) -m pytest tests/engines

sweep: .venv/dev.stamp  ## Compare other people's environments with their local twins, through kills
	$(BIN)/python -m tests.sweep.run $(ARGS)

lint: .venv/dev.stamp .venv-oldest/stamp  ## Check style, types, import directions, the protos and the generated files
	$(BIN)/buf lint
	$(OLDEST)/python scripts/stubs.py --check
	$(BIN)/python -m monitoring.generate --check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp .venv-peers/stamp  ## Race the peers, and print the tables. ARGS=--write puts them in docs/performance.md and benchmarks/speed/README.md
	@$(BIN)/python -m benchmarks.speed $(ARGS)

bench-godot: .venv/godot-rl.stamp  ## Race the godot-rl package, and print the table of benchmarks/godot.md
	@$(WITH_GODOT_RL) -m benchmarks.godot

stubs: .venv-oldest/stamp  ## Regenerate env_service/wire/v1 from protos/
	$(OLDEST)/python scripts/stubs.py

dashboards: .venv/dev.stamp  ## Regenerate the dashboards and the Operator's rules from monitoring/
	$(BIN)/python -m monitoring.generate

tools:  ## Fetch the programs that the deployment tests run, into .tools
	scripts/tools.sh

images: | $(BIN)/python  ## Build both images with buildah, and train across them. Needs root
	$(BIN)/python scripts/images.py

check-install: .venv/dev.stamp  ## Install the wheel and the last commit elsewhere, and run them there
	scripts/check-install.sh

clean:
	rm -rf .venv .venv-frameworks .venv-oldest .venv-peers .tools dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stepwire needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/train.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[train]'
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[train,dev]'
	@touch $@ .venv/train.stamp

# Apart, because it asks for an older Gymnasium than ours. What we use of it runs on ours too.
.venv/godot-rl.stamp: .venv/dev.stamp
	$(PIP) --no-deps --upgrade --target .venv/godot-rl godot-rl==0.8.2
	@touch $@

.venv-oldest/stamp: tests/versions/requirements.txt
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	$(OLDEST)/python -m pip install --quiet --requirement $<
	@touch $@

.venv-peers/stamp: constraints.txt benchmarks/speed/constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet $(addprefix --constraint ,$^) \
		ale-py cpprb dm-env-rpc envpool openenv stable-baselines3 torch uvloop
	@touch $@
