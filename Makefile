OUT ?= results
BIN := .venv/bin
READY := .venv/.ready
RUN = $(BIN)/tdax run --out "$(OUT)" $(if $(SEEDS),--seeds $(SEEDS))
FIGURES := $(addprefix atdmc-fig,4 6 7 8 9 10) $(addprefix grl-fig,5 6 8 9)

# uv finds or downloads the Python in .python-version. If the machine has no uv, make installs one.
PYTHON ?= python3
UV := $(if $(shell command -v uv),uv,.venv-uv/bin/uv)
OWN_UV := $(filter-out uv,$(UV))
VENV = $(UV) venv -q --allow-existing $(@D)
INSTALL = $(UV) pip install -q --python $(@D)

.PHONY: help figures $(FIGURES) replication extensions published field minatar test test-all lint wheel-check bench gpu-check \
	accelerator jax-check docs lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' Makefile
	@echo "  One target for each figure: $(FIGURES)"
	@echo "  Options: SEEDS=N or SEEDS=A:B, OUT=folder"

figures: $(READY) ## Draw the ten figures of the two papers into results/
	$(RUN) figures

$(FIGURES): $(READY)
	$(RUN) $@

replication extensions published field minatar: $(READY)
	$(BIN)/tdax run --out "$(OUT)/$@" $@
	$(BIN)/python docs/generate.py $@ "$(OUT)/$@"

replication: ## Test every claim of both papers and rewrite docs/replication.md
extensions: ## Test the methods that go beyond the papers and rewrite their results page
published: ## Redraw other people's linear results beside their numbers, in docs/published.md
field: ## Judge the correction and auto against tuned learners, in docs/field.md
minatar: ## Train DQN, PQN and fast-dqn on MinAtar, in docs/minatar.md

test: $(READY) ## Run the tests, in under six minutes
	$(BIN)/pytest -n auto --dist worksteal -m "not slow"

test-all: $(READY) ## Run the tests with their slow cases too
	$(BIN)/pytest -n auto --dist worksteal

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: | $(OWN_UV) ## Install the wheel from the declared ranges elsewhere, and draw a figure
	bash .ci/wheel-check $(UV)

bench: $(READY) .venv-peers/.ready ## Time tdax beside its peers, into results/bench/
	$(BIN)/python benchmarks/run.py --peers .venv-peers/bin/python --out "$(OUT)/bench" $(ONLY)

accelerator: .venv-gpu/.ready ## On a machine with a GPU: test the executors there, and time them
	.venv-gpu/bin/python -c 'import jax; assert jax.default_backend() != "cpu", "JAX finds no GPU"'
	XLA_PYTHON_CLIENT_PREALLOCATE=false .venv-gpu/bin/pytest -n 4 -m "not slow" \
		tests/test_executors.py tests/test_pqn.py tests/test_deep.py
	.venv-gpu/bin/python benchmarks/run.py --out "$(OUT)/bench" accelerator

gpu-check: .venv-cuda/.ready ## Compile the agents for an H100, which need not be there
	JAX_PLATFORMS=cpu TF_CPP_MIN_LOG_LEVEL=1 .venv-cuda/bin/python benchmarks/gpu_programs.py

jax-check: $(READY) ## Test and time the CPU kernel on the newest JAX, whatever gymnax allows
	$(UV) venv -q --clear .venv-jax
	printf 'jax\njaxlib\n' > .venv-jax/unbounded.txt
	$(UV) pip install -q --python .venv-jax --compile-bytecode -e . --group test \
		--override .venv-jax/unbounded.txt
	.venv-jax/bin/pytest -n auto --dist worksteal --hypothesis-profile thorough \
		tests/test_kernel.py tests/test_reuse.py
	$(BIN)/python benchmarks/releases.py .venv-jax/bin/python

docs: $(READY) ## Build the manual into site/
	PYTHONPATH=docs $(BIN)/zensical build --strict --clean

lock: | $(OWN_UV) ## Regenerate requirements.txt from pyproject.toml, with the latest releases
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --universal --upgrade \
		--no-annotate --custom-compile-command "make lock" -o requirements.txt

# From outside the checkout, where pyenv would refuse to run without the Python in .python-version.
.venv-uv/bin/uv:
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install -q --disable-pip-version-check uv

$(READY): requirements.txt pyproject.toml .python-version | $(OWN_UV)
	$(VENV)
	$(INSTALL) --compile-bytecode -r requirements.txt -e .
	touch $@

# XLA's GPU compiler and NVIDIA's assembler, without the libraries that running needs.
.venv-gpu/.ready: $(READY)
	$(VENV)
	$(INSTALL) -r requirements.txt -e . "jax[cuda13]"
	touch $@

.venv-cuda/.ready: $(READY)
	$(VENV)
	$(INSTALL) -c requirements.txt -e . tabulate "jax[cuda12-local]" nvidia-cuda-nvcc-cu12
	touch $@

# Without the peers, the benchmarks still time tdax.
.venv-peers/.ready: benchmarks/requirements.txt $(READY)
	$(VENV)
	echo pygame > $(@D)/excluded.txt
	-$(INSTALL) -r $< --excludes $(@D)/excluded.txt && touch $@
