PYTHON ?= python3
UV := .build/uv/bin/uv
INSTALL := $(UV) pip install --quiet
# Without cached bytecode, each import of PyTorch would take a quarter of a minute.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/collections

.PHONY: demo setup packages test test-all test-ansible quick lint bench soak fuzz

demo: .build/installed
	JOBYARD_HOME="$(CURDIR)/.build/demo" jobyard run examples/demo/job.yml --again

setup: .build/dev .build/examples/installed .build/python3.8/installed .build/hadoop/installed .build/guest/installed
setup: .build/containers/installed .build/wheels/installed .build/schedulers/installed

packages:
	tests/clusters/install

test: SELECTION := -m "not slow"
test-all: .build/digits/installed
test test-all: setup lint
	tests/clusters/isolated pytest --numprocesses 4 --dist loadgroup $(SELECTION)
	$(MAKE) test-ansible
	molecule test --all

# What depends on Ansible's release, on the oldest that is supported and on the newest.
ANSIBLE_TESTS ?= $(patsubst %,tests/integration/test_%.py,configuration session play_hosts misread_values no_log)
test-ansible: .build/ansible-oldest/installed .build/ansible-newest/installed
	for venv in $(^D); do \
		$$venv/bin/ansible --version </dev/null 2>&1 | grep '^ansible ' && \
		tests/clusters/isolated $$venv/bin/pytest --numprocesses 4 -m "not slow" $(ANSIBLE_TESTS) || exit; \
	done

quick: .build/dev
	ruff check
	pytest tests/unit

# BENCH names scripts in benchmarks/, as in BENCH="commands following".
BENCH ?= commands session executor gangs large_log following shipping packages gpu_sweep
bench: .build/dev .build/wheels/installed packages
	$(INSTALL) --python .venv --group bench
	for name in $(BENCH); do tests/clusters/isolated python benchmarks/$$name.py || exit; done

# SOAK takes options, as in SOAK="--submits 500 --seed 7 --on host slurm".
soak: .build/dev .build/hadoop/installed .build/schedulers/installed packages
	PYTHONPATH=tests tests/clusters/isolated python -m benchmarks.soak $(SOAK)

# FUZZ names targets in tests/fuzz, as in FUZZ=hadoop FUZZ_SECONDS=30.
FUZZ ?= directives replies hadoop units channel
FUZZ_SECONDS ?= 600
fuzz: .build/dev
	$(INSTALL) --python .venv --group fuzz
	for name in $(FUZZ); do PYTHONPATH=tests python -m fuzz $$name -max_total_time=$(FUZZ_SECONDS) || exit; done

lint: .build/dev
	ruff check
	ruff format --check
	mypy
	ansible-lint --profile production --offline
	antsibull-docs lint-collection-docs --plugin-docs .
	mkdocs build --strict

$(UV):
	$(PYTHON) -m venv .build/uv
	.build/uv/bin/pip install --quiet uv

.build/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python .build/uv/bin/python .venv
	$(INSTALL) --python .venv --compile-bytecode --editable .
	touch $@

.build/dev: .build/installed
	$(INSTALL) --python .venv --group dev
	touch $@

.build/examples/installed: pyproject.toml tests/clusters/install-examples | $(UV)
	tests/clusters/install-examples $(@D) $(UV) .build/uv/bin/python

# One slow test has jobyard build the packages of examples/digits. It reaches no index, so this fills uv's cache.
.build/digits/installed: | $(UV)
	$(UV) venv --quiet --allow-existing --python .build/uv/bin/python $(@D)
	$(INSTALL) --python $(@D) torch scikit-learn
	touch $@

# Each ansible-core runs on only a few Pythons, so a later release may need a later one here.
.build/ansible-oldest/installed: VERSIONS := 3.11 ansible-core==2.16.*
.build/ansible-newest/installed: VERSIONS := 3.13 ansible-core>=2.22
.build/ansible-%/installed: pyproject.toml | $(UV)
	PYENV_VERSION=$(firstword $(VERSIONS)) $(UV) venv --quiet --clear --python $(firstword $(VERSIONS)) $(@D)
	$(INSTALL) --python $(@D) --compile-bytecode --editable . --group test '$(lastword $(VERSIONS))'
	touch $@

# The oldest Python that targets may have. uv downloads it unless it is on PATH or known to pyenv.
.build/python3.8/installed: | $(UV)
	PYENV_VERSION=3.8 $(UV) venv --quiet --allow-existing --python 3.8 $(@D)
	touch $@

# A kernel and NFS's tools, for the tests that run in a virtual machine.
.build/guest/installed: tests/clusters/guest/fetch | packages
	$< $(@D)

# For the tests' own index. Their hosts have Debian's Python.
.build/wheels/installed: | $(UV) packages
	.build/uv/bin/pip download --quiet --only-binary :all: --dest $(@D) \
		--python-version "$$(/usr/bin/python3 -c 'import platform; print(platform.python_version())')" numpy
	touch $@

# Apptainer and a registry.
.build/containers/installed: tests/clusters/fetch-containers | packages
	$< $(@D)

# Grid Engine and HTCondor.
.build/schedulers/installed: tests/clusters/unpack-schedulers | packages
	$< $(@D)

# Hadoop's daemons, which only Maven Central packages.
.build/hadoop/installed: tests/clusters/hadoop/pom.xml | packages
	@if command -v mvn >/dev/null; then \
		set -x; rm -rf $(@D) && \
		mvn --batch-mode --quiet --file $< org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
			-DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(@D)/lib" && \
		touch $@; \
	else \
		echo "mvn is not installed, so Hadoop is not fetched and the tests that need YARN are skipped."; \
	fi
