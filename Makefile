# Each target first sets up what it needs in .venv. It takes Python 3.11 or later.
PYTHON ?= python3
TASK ?= addition
BIN := .venv/bin
JAX_BIN := .venv/jax/bin
QUICK := answer_table benchmark_tables columns contract decoding discovery generators gpu_setup limits ops \
	pair_batches pair_files rows settings splits stored_runs tables text text_files tuned_step
QUICK_FILES := $(QUICK:%=tests/test_%.py)
# The slow tests of what is promised: the docs' examples, installing, resuming, crashes, exports and stored runs
PROMISES := benchmark callbacks commands damage devices docs export export_check forecast \
	forecast_planning jax kills kinds onnx open_loop optimizers packaging pretrained resume saved_files serve \
	stopping sweep tag
ON_JAX := tests/test_models.py tests/test_whole_models.py
SLOW_ON_JAX := callbacks linear_mixers micro_batches mixers open_loop optimizers own_mixers precision pretrained_models
JAX_PYTEST := KERAS_BACKEND=jax $(JAX_BIN)/pytest
PYTEST := SEQYARD_TEST_JAX=$(abspath $(JAX_BIN)/python) $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: train test test-tensorflow test-jax test-quick test-promises test-slow test-image test-gpu lint benchmark benchmark-peers benchmark-shipping speed install install-jax

train: install
	$(BIN)/seqyard train --task $(TASK) $(ARGS)
	@echo "To run these, first: source $(BIN)/activate"

test: .venv/installed-dev .venv/jax/installed-dev
	$(if $(ARGS),$(PYTEST) $(ARGS),$(MAKE) --jobs 2 --keep-going --no-print-directory test-tensorflow test-jax)

# The quick files come last, so that the two workers end together.
test-tensorflow: .venv/installed-dev .venv/jax/installed-dev
	@$(PYTEST) --no-loadscope-reorder $(filter-out $(QUICK_FILES),$(wildcard tests/test_*.py)) $(QUICK_FILES)

# It runs beside the others, and so reports only when it has ended.
test-jax: .venv/jax/installed-dev
	@$(JAX_PYTEST) --quiet $(ON_JAX) -k 'not gru or linear_mixers' \
		tests/test_linear_mixers.py::test_chunks_and_a_step_follow_the_recurrence_on_hard_inputs \
		> .venv/jax/test.log 2>&1; status=$$?; printf '\nOn JAX:\n'; cat .venv/jax/test.log; exit $$status

test-quick: .venv/installed-dev
	$(PYTEST) $(QUICK_FILES) $(ARGS)

test-promises: .venv/installed-dev .venv/jax/installed-dev
	$(PYTEST) --dist worksteal -m slow $(PROMISES:%=tests/test_%.py) \
		tests/test_pairs.py::test_the_tutorial_runs_as_written tests/test_experiments.py::test_an_ensemble_is_exported \
		tests/test_stack.py::test_a_users_cell_serves_each_kind_and_its_exports \
		tests/test_estimators.py::test_cross_validate_in_two_processes \
		tests/test_series.py::test_an_onnx_export_answers_as_its_run_does \
		tests/test_lora.py::test_an_export_has_no_adapters \
		tests/test_adding_labels.py::test_a_file_of_only_the_new_label_keeps_the_old_ones_right \
		tests/test_raw_text.py::test_a_saved_model_gives_the_runs_spans \
		tests/test_chat.py::test_a_resumed_run_ends_as_a_whole_one_however_its_steps_are_split $(ARGS)

test-slow: .venv/installed-dev .venv/jax/installed-dev
	$(PYTEST) -m slow $(ARGS)
	$(if $(ARGS),,$(JAX_PYTEST) --numprocesses 2 --dist worksteal -m '' $(ON_JAX) $(SLOW_ON_JAX:%=tests/test_%.py))

# make test-image VARIANT=gpu builds the large one, and checks its CUDA libraries too. VARIANT=serve is the small one.
# VARIANT='serve cpu' builds both on one base.
test-image: .venv/installed-dev
	$(BIN)/pytest tests/image $(ARGS)

test-gpu: .venv/installed-gpu .venv/peers/installed
	$(BIN)/python benchmarks/gpu.py --peers .venv/peers/bin/python $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if command -v hadolint > /dev/null; then hadolint Dockerfile; \
	else echo "hadolint is not on the path, so the Dockerfile was not linted."; fi

benchmark: install
	$(BIN)/python benchmarks/recipes.py $(ARGS)

benchmark-peers: install .venv/peers/installed
	$(BIN)/python benchmarks/recipes.py --peers .venv/peers/bin/python $(ARGS)

speed: install .venv/peers/installed
	$(BIN)/python benchmarks/speed.py --peers .venv/peers/bin/python $(ARGS)

benchmark-shipping: install .venv/peers/installed
	$(BIN)/python benchmarks/shipping.py --peers .venv/peers/bin/python $(ARGS)

install: .venv/installed

install-jax: .venv/jax/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Seqyard needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	@echo "Installing TensorFlow and the rest, which takes a minute or two."
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@

.venv/installed-gpu: .venv/installed requirements-gpu.txt
	$(BIN)/pip install --quiet --constraint requirements.txt --requirement requirements-gpu.txt --editable '.[jax-gpu]'
	touch $@

# JAX with no TensorFlow
.venv/jax/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv/jax
	grep -v -e ^tensorflow= -e ^libclang= -e onnx requirements.txt > .venv/jax/requirements.txt
	$(JAX_BIN)/pip install --quiet --requirement .venv/jax/requirements.txt 'jax~=0.10.2'
	$(JAX_BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/jax/installed-dev: .venv/jax/installed
	$(JAX_BIN)/pip install --quiet --no-warn-conflicts 'hypothesis~=6.177' 'pytest~=9.2' 'pytest-xdist~=3.8'
	touch $@

# yoyodyne asks for torchvision and torchaudio, which it does not use and which may not match torch.
.venv/peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --requirement $<
	.venv/peers/bin/pip uninstall --quiet --yes torchvision torchaudio
	touch $@
