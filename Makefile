VENV := .venv/bin
RUN := lab/lab run
SLOW_UNIT := $(patsubst %,tests/unit/test_%.py,broker_handover convergence disturbances guard)
UPGRADE_VERSION ?= 4.2.4
LOCK := $(VENV)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate pyproject.toml

.PHONY: demo test lint unit unit-convergence unit-others integration e2e drills benchmark generate lock lab down

demo: lab
	$(RUN) python -m lab.demo

# On a fresh lab, which is taken down whatever happens.
test: lint down
	$(MAKE) -j3 unit integration && $(MAKE) e2e; status=$$?; lab/lab down; exit $$status

lint: $(VENV)/.installed
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/lint-imports

# In two parts, which take about as long as each other.
unit: unit-convergence unit-others

unit-convergence: $(VENV)/.installed
	$(VENV)/pytest $(SLOW_UNIT)

unit-others: $(VENV)/.installed
	$(VENV)/pytest tests/unit $(addprefix --ignore ,$(SLOW_UNIT))

integration: lab
	$(RUN) python -m tools.generate --check
	$(RUN) pytest tests/integration

e2e: lab
	$(RUN) pytest tests/e2e -v --durations=10

drills: lab
	PULSAR_VERSION=$(UPGRADE_VERSION) LAB_PACKAGES="argocd-cli=3 redis-server" lab/lab up
	UPGRADE_VERSION=$(UPGRADE_VERSION) $(RUN) pytest tests/drills -v --durations=0

benchmark: lab
	$(RUN) python -m benchmarks $(if $(CHART),--chart $(CHART))

generate: lab
	$(RUN) python -m tools.generate

lock: $(VENV)/.installed
	$(LOCK) --output-file requirements.lock
	$(LOCK) --output-file requirements-dev.lock --extra dev --constraints requirements.lock

lab: $(VENV)/.installed
	lab/lab up
	lab/lab operator

down:
	lab/lab down

$(VENV)/.installed: requirements-dev.lock pyproject.toml
	python3 -m venv .venv
	$(VENV)/pip install --quiet $$(grep -o '^uv==[^ ]*' requirements-dev.lock)
	$(VENV)/uv pip install --quiet --python .venv --compile-bytecode --require-hashes --requirements requirements-dev.lock
	$(VENV)/uv pip install --quiet --python .venv --no-deps --editable .
	touch $@
