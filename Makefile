PYTHON ?= python3
BIN := .venv/bin
RESHIFT := $(BIN)/reshift

RUNS ?= runs
SEEDS ?= 0
DEVICES ?= 1
SIZE ?= 64
METHOD ?=
TASK ?=
SHOTS ?=
LISTS ?=
ARGS ?=
ENTITY ?=
PHOTOS ?=
CASES ?=
JOBS ?=
CPU ?=
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu

BENCHMARK = $(RESHIFT) benchmark $@ --data "$(DATA)" --out "$(RUNS)/$@" --seeds $(SEEDS) \
	--devices $(DEVICES) $(if $(METHOD),--variants $(METHOD)) $(if $(TASK),--tasks $(TASK)) \
	$(if $(SHOTS),--shots $(SHOTS)) $(if $(LISTS),--lists "$(LISTS)") \
	$(if $(JOBS),--jobs $(JOBS)) $(ARGS)

.DEFAULT_GOAL := help
.PHONY: help setup dev predictor-wheel gpu-check drift ivis browser demo test test-fast survive fuzz lint docs dashboard leaderboard robustness applied-data scale bench \
	shapes coil20 office-home domainnet office31 ablations sensitivity particles orientation \
	visda office-home-unsupervised domainnet-unsupervised

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-25s %s\n", $$1, $$2}' Makefile
	@echo "Benchmarks take DATA, SEEDS, METHOD, TASK, SHOTS, DEVICES and more: see docs/benchmarks.md."

setup: .venv/.installed ## Create .venv, with every command at .venv/bin/reshift (CPU=1: without CUDA)

dev: .venv/.dev ## Add the tools for tests, lint and benchmarks

ivis: .venv/.ivis ## Add the optional ivis embedding, which brings TensorFlow

.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(if $(CPU),$(BIN)/pip install --quiet torch torchvision --index-url $(TORCH_CPU_INDEX))
	$(BIN)/pip install --quiet --editable ".[commands]"
	@touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@

.venv/.ivis: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[ivis]"
	@touch $@

DEMO = --source data/demo/train --target data/demo/pool --test data/demo/test $(ARGS)

demo: setup ## Render a small set in Blender, and adapt by the paper's method and by the default
	$(RESHIFT) render --preset demo --out data/demo
	$(RESHIFT) adapt $(DEMO) --out "$(RUNS)/demo/paper" \
		--method peerreview --preset paper --image-size 32 --rounds 12
	$(RESHIFT) adapt $(DEMO) --out "$(RUNS)/demo/default"
	$(RESHIFT) report "$(RUNS)/demo" --out "$(RUNS)/demo/report"

browser: dev
	command -v chromium || (apt-get update -qq && apt-get install -y -qq chromium) \
		|| $(BIN)/playwright install chromium

test: ivis browser ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-fast: dev ## The tests that need neither Blender, TensorFlow nor a browser
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not external" \
		--ignore tests/labelling/test_page.py

survive: dev ## Kill each method 20 times at random, and check that it ends like an uninterrupted run
	$(BIN)/pytest tests/experiments/test_resume.py -k random_moments --kills 20

fuzz: dev ## Feed mutated images and CSV files to the readers, for ten minutes
	$(BIN)/pytest tests/datamodules/test_fuzz.py --numprocesses 2 --fuzz-seconds 600 -rP

lint: dev ## Check style, types and the imports between packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: dev ## Regenerate the result tables in the docs from docs/results
	$(BIN)/pytest --quiet tests/test_docs.py --update-docs

predictor-wheel: dev ## Write the distribution without torch to dist/
	$(BIN)/python -m experiments.predictor_wheel dist

dashboard: setup ## Set up a wandb workspace for each method, online (ENTITY= your user or team)
	$(RESHIFT) dashboard $(if $(ENTITY),--entity "$(ENTITY)") $(ARGS)

leaderboard: DATA ?= data
leaderboard: SEEDS = 0 1 2
leaderboard: setup ## The default and its baselines on each data set in DATA, or on three generated ones
	test "$(DATA)" != data || $(RESHIFT) render --size 64 --out data/shapes-64
	test "$(DATA)" != data || $(RESHIFT) render --preset particles --out data/particles
	test "$(DATA)" != data || $(BIN)/python -m experiments.benchmarks.digits data/digits
	$(RESHIFT) leaderboard --data "$(DATA)" --out "$(RUNS)/$@" --seeds $(SEEDS) \
		$(if $(METHOD),--variants $(METHOD)) $(if $(TASK),--tasks $(TASK)) $(ARGS)

applied-data: DATA ?= data
applied-data: DOWNLOADS ?= downloads
applied-data: setup ## Prepare the ten applied tasks in DATA, from the data sets in DOWNLOADS
	$(BIN)/python -m experiments.benchmarks.applied "$(DOWNLOADS)" "$(DATA)"

robustness: DATA ?= data
robustness: setup ## The default's frozen stage on perturbed pools, with each data set in DATA held out
	$(BIN)/python -m experiments.benchmarks.robustness "$(DATA)" "$(RUNS)/$@"

drift: DATA ?= data
drift: setup ## False alarms and detections of predict's drift check, on each data set in DATA
	$(BIN)/python -m experiments.benchmarks.drift "$(DATA)" "$(RUNS)/$@" --seeds $(SEEDS) \
		$(if $(TASK),--tasks $(TASK)) $(ARGS)

scale: setup ## The default's time and memory on pools of 10,000 and 100,000 images
	$(BIN)/python -m experiments.speed.scale

gpu-check: dev ## Run the GPU tests, and time MuVo's step and the default (without a GPU, a trial)
	$(BIN)/pytest -m gpu tests/experiments/test_cuda_graph.py
	$(BIN)/python -m experiments.speed.gpu_check $(ARGS)

bench: DATA ?= data/shapes-64
bench: dev ## Speed against baseline code (PHOTOS= class directories of JPEGs; CASES= a subset of jobs)
	test -f "$(DATA)/manifest.csv" || $(RESHIFT) render --size 64 --out "$(DATA)"
	$(BIN)/python -m experiments.speed --shapes "$(DATA)" $(if $(PHOTOS),--photos "$(PHOTOS)") \
		$(if $(CASES),--cases $(CASES)) $(ARGS)

PARTICLES = $(RESHIFT) particles "$(DATA)/frames" --out "$(RUNS)/$@/analysis"

particles: DATA ?= data/recording
particles: setup ## From a rendered recording to particle statistics (ARGS= options of reshift record)
	$(RESHIFT) render --preset demo --out data/demo
	$(RESHIFT) record --out "$(DATA)" $(ARGS)
	$(PARTICLES)
	$(RESHIFT) adapt --source data/demo/train --target "$(RUNS)/$@/analysis/crops" --out "$(RUNS)/$@/run"
	$(PARTICLES) --run "$(RUNS)/$@/run"
	$(BIN)/python -m experiments.benchmarks.particles "$(DATA)/truth.csv" "$(RUNS)/$@/analysis/particles.csv"

orientation: setup ## Train the particles' orientation network again, in ten minutes
	$(BIN)/python -m experiments.benchmarks.orientation_training

shapes: DATA ?= data/shapes-$(SIZE)
shapes: ivis ## The peer-review paper's comparison on rendered shapes (SIZE=224 is the paper's)
	test -f "$(DATA)/manifest.csv" || $(RESHIFT) render --size $(SIZE) --out "$(DATA)"
	$(BENCHMARK)

coil20: DATA ?= data/coil20
coil20: setup ## Peer review and its baselines on COIL-20's photographs
	$(BENCHMARK)

office-home office-home-unsupervised ablations sensitivity: DATA ?= data/office-home
domainnet office31 visda: DATA ?= data/$@
domainnet-unsupervised: DATA ?= data/domainnet

office-home: setup ## MuVo's Table 1: 12 tasks, 1 and 3 shots
	$(BENCHMARK)

domainnet: setup ## MuVo's Table 2: 7 tasks, 1 and 3 shots
	$(BENCHMARK)

office31: setup ## The same comparison on Office-31's 6 tasks
	$(BENCHMARK)

visda: setup ## The default on VisDA-2017, rendered to real
	$(BENCHMARK)

office-home-unsupervised: setup ## The default on Office-Home, with no target labels
	$(BENCHMARK)

domainnet-unsupervised: setup ## The same on DomainNet
	$(BENCHMARK)

ablations: setup ## MuVo's Tables 3 and 4
	$(BENCHMARK)

sensitivity: setup ## MuVo's Figure 6
	$(BENCHMARK)
