# Each target makes the virtual environment that it needs. Choose the interpreter with PYTHON=python3.12,
# and pass options on with ARGS, as in: make compare ARGS="adult diamonds"
PYTHON ?= python3
# A version, which uv finds or downloads, or the path of an interpreter.
NEWEST_PYTHON ?= 3.13

DEV := .venv-dev
DEMO := .venv-demo
BENCH := .venv-bench
DOCS := .venv-docs
OLDEST := .venv-oldest
NEWEST := .venv-newest
UV := .venv-uv
WHEEL := .venv-wheel
PEERS := .venv-peers
# Where asv runs. Each environment compiles kernels of its own, so one that has run the tests starts sooner.
ASV ?= $(DEV)

.PHONY: demo test test-oldest test-newest test-bounds test-generic lint docs compare accuracy bench bench-quick
.PHONY: survival-causal wheel test-wheel start-up

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/demo.py $(ARGS)

test: $(DEV)/installed
	$(DEV)/bin/python -m pytest $(ARGS)

# With each lower bound of pyproject.toml, and with the latest release of everything.
test-oldest test-newest: test-%: .venv-%/installed
	.venv-$*/bin/python -m pytest $(ARGS)

# Numba's cache ignores compile options, so checked kernels need a folder of their own.
test-bounds: $(DEV)/installed
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/build/numba-boundscheck" \
		$(DEV)/bin/python -m pytest tests/engine --every-kernel $(ARGS)

# Without AVX2 or any other extension, as on the oldest CPUs.
test-generic: $(DEV)/installed
	NUMBA_CPU_NAME=generic $(DEV)/bin/python -m pytest $(ARGS)

# Writes dist/*.whl, with compiled kernels. Setuptools would pack whatever an earlier build left in build/lib.
wheel:
	rm -rf build/lib dist/*.whl
	$(PYTHON) -m venv --clear $(WHEEL)
	$(WHEEL)/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

$(WHEEL)/installed: wheel
	$(WHEEL)/bin/python -m pip install --quiet --disable-pip-version-check dist/*.whl
	touch $@

# Fails if the installed wheel compiles anything. -I keeps the checkout off the search path.
test-wheel: $(WHEEL)/installed
	NUMBA_CACHE_DIR="$(CURDIR)/$(WHEEL)/empty-cache" $(WHEEL)/bin/python -I tests/host/default_paths.py

start-up: $(WHEEL)/installed $(DEV)/installed
	$(DEV)/bin/python -m benchmarks.overheads start-up --python $(WHEEL)/bin/python

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy fastforest build_support
	$(DEV)/bin/lint-imports --no-logo

# Any warning, such as a broken link, fails the build. A fresh start keeps an earlier run from hiding one.
docs: $(DOCS)/installed
	$(DOCS)/bin/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs $(ARGS)

compare: $(BENCH)/installed
	$(BENCH)/bin/python -m benchmarks.compare $(ARGS)

accuracy: $(BENCH)/installed
	$(BENCH)/bin/python -m benchmarks.accuracy $(ARGS)

survival-causal: $(DEV)/installed $(PEERS)/installed
	$(DEV)/bin/python -m benchmarks.survival_causal --peers $(PEERS)/bin/python $(ARGS)

bench: $(ASV)/installed
	test -f ~/.asv-machine.json || $(ASV)/bin/asv machine --yes
	$(ASV)/bin/asv run --python=same --show-stderr $(ARGS)

# Runs each small case once: it finds broken benchmarks, and its times mean little.
# Forking saves each case a second or two of imports.
bench-quick:
	FASTFOREST_BENCH_SIZES=small $(MAKE) bench ARGS="--quick --launch-method=forkserver $(ARGS)"

# oneDAL stays out of the test environment, since it brings a threading library that users will not have.
$(DEMO)/installed: REQUIREMENT := .
$(DEV)/installed: REQUIREMENT := .[dev,plot,dask,onnx]
$(BENCH)/installed: REQUIREMENT := .[bench]
$(DOCS)/installed: REQUIREMENT := .[docs,plot,dask]

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable "$(REQUIREMENT)"
	touch $@

# pip cannot ask for the oldest releases, and uv can.
$(OLDEST)/installed: INTERPRETER := $(UV)/bin/python
$(OLDEST)/installed: RESOLUTION := --resolution lowest-direct
$(NEWEST)/installed: INTERPRETER := $(NEWEST_PYTHON)
$(NEWEST)/installed: RESOLUTION := --resolution highest

$(OLDEST)/installed $(NEWEST)/installed: pyproject.toml | $(UV)/installed
	$(UV)/bin/uv venv --quiet --clear --python "$(INTERPRETER)" $(@D)
	$(UV)/bin/uv pip install --python $(@D) $(RESOLUTION) --editable ".[test,plot,dask,onnx]"
	touch $@

# These peers need an older Numba than fastforest does.
$(PEERS)/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check \
		comprisk==0.8.0 econml==0.17.1 scikit-survival==0.28.0
	touch $@

$(UV)/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check "uv>=0.8"
	touch $@
