# make run | test | test-slow | test-ray | soak | bench | bench-ray, which take ARGS="...";
# make lint | format | lock.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
NATIVE := $(shell find service/native -name '*.cpp' -o -name '*.h')

# $(call need,command,message) stops with the message unless the command succeeds. No commas.
need = $(if $(shell ($(1)) >/dev/null 2>&1 && echo found),,$(error Nearkin needs $(strip $(2))))

# Runs a command in a network namespace that has only loopback, since Ray is given to calling out.
CUT_OFF := unshare --net $(if $(filter 0,$(shell id -u)),,--map-current-user --keep-caps) \
	sh -c 'ip link set lo up && exec "$$@"' -

# The tests that mostly wait on trainings, restarts or a browser. CI runs them too.
SLOW := tests/bench tests/cli tests/console tests/docs tests/faults tests/fuzz tests/hosting \
	tests/replicas tests/client/test_local.py tests/files/test_ways_in.py tests/quantize/test_over_http.py \
	tests/jobs/test_auto_train.py tests/jobs/test_cold_searches.py tests/jobs/test_default_recall.py \
	tests/jobs/test_failures.py tests/jobs/test_many_indexes.py tests/jobs/test_processes.py \
	tests/jobs/test_training.py tests/tenants/test_recall.py \
	tests/recall/test_audit.py tests/recall/test_hard_cases.py tests/recall/test_upkeep.py

.PHONY: run test test-slow test-ray soak lint format bench bench-ray lock
.NOTPARALLEL:

run: .venv/.built
	exec $(BIN)/nearkin serve $(ARGS)

test: .venv/.built .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile --ignore=tests/shards $(SLOW:%=--ignore=%) $(ARGS)

test-slow: .venv/.built .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile $(SLOW) $(ARGS)

test-ray: .venv/.built .venv/.dev
	$(CUT_OFF) $(BIN)/pytest tests/shards $(ARGS)

soak: .venv/.built .venv/.dev
	$(BIN)/pytest --verbose --capture no tests/faults/soak.py $(ARGS)

lint: .venv/.built .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

bench: .venv/.built .venv/.bench
	$(BIN)/python -m bench $(ARGS)

bench-ray: .venv/.built .venv/.dev .venv/.bench
	$(BIN)/python -m bench.make_sets
	$(CUT_OFF) $(BIN)/python -m bench shards $(ARGS)

# Pins that still fit are kept; ARGS=--upgrade moves them all.
lock: .venv/.created
	$(PIP) install uv
	$(LOCK) $(ARGS) pyproject.toml --extra dev -o requirements/dev.txt
	$(LOCK) pyproject.toml -c requirements/dev.txt -o requirements/runtime.txt
	$(LOCK) $(ARGS) pyproject.toml --extra example -c requirements/dev.txt \
		-o requirements/example.txt
	$(LOCK) $(ARGS) .ci/qdrant/requirements.in -o requirements/qdrant.txt
	printf '%s\n' chromadb qdrant-client | $(LOCK) $(ARGS) - -o requirements/moving-in.txt
	{ $(call listed,['build-system']['requires']); printf '%s\n' build cmake ninja; } \
		| $(LOCK) $(ARGS) - -o requirements/build.txt

# $(call listed,keys) prints a list from pyproject.toml, one item a line.
listed = $(BIN)/python -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))$(1), sep='\n')"

.venv/.created:
	$(call need,$(PYTHON) -c 'import sys; sys.exit(sys.hexversion < 0x030B0000)', \
		Python 3.11 or newer: install it and name it as in `make PYTHON=python3.12`)
	$(call need,$(PYTHON) -c 'import ensurepip', \
		Python's venv module: install it (Debian: apt install python3-venv))
	$(PYTHON) -m venv .venv
	@touch $@

# Older pips read the first variable for their build environment, and newer ones the second.
.venv/.built: $(NATIVE) service/native/CMakeLists.txt pyproject.toml \
		requirements/runtime.txt requirements/build.txt .venv/.created
	$(call need,for c in $(if $(filter default,$(origin CXX)),c++ g++ clang++,$(CXX)); \
		do command -v $$c && exit; done; false, \
		a C++ compiler: install g++ or clang++ (Debian: apt install g++))
	$(call need,test -f "$$($(BIN)/python -c \
		'import sysconfig; print(sysconfig.get_config_var("INCLUDEPY"))')/Python.h", \
		Python's headers: install them (Debian: apt install python3-dev))
	PIP_CONSTRAINT=requirements/build.txt PIP_BUILD_CONSTRAINT=requirements/build.txt \
		$(PIP) install -r requirements/runtime.txt --editable .
	@touch $@

.venv/.dev: requirements/dev.txt .venv/.created
	$(PIP) install -r $<
	@touch $@

.venv/.bench: pyproject.toml .venv/.created
	$(call listed,['project']['optional-dependencies']['bench']) \
		| $(PIP) install -c requirements/dev.txt -r /dev/stdin
	@touch $@
