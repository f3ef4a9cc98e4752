PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDER := .venv/older/.installed
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-all lint format install lock

demo: $(INSTALLED)
	@VESTIGE_HOME="$${VESTIGE_HOME:-$(CURDIR)/.demo}" $(BIN)/vestige demo $(ARGS)

test: $(INSTALLED)
	$(PYTEST) -m 'not slow and not thorough' $(ARGS)

test-slow: $(INSTALLED) $(OLDER)
	$(PYTEST) -m 'slow and not thorough' $(ARGS)

test-all: $(INSTALLED) $(OLDER)
	$(PYTEST) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

install: $(INSTALLED)

# The lock is given as constraints, so that each platform still gets the extra wheels it needs.
# Of lpips only the weights are read, and it would bring torchvision, which may not fit this torch.
$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
		|| { echo "Install Python 3.11 or later, or name it: make PYTHON=python3.11"; exit 2; }
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 \
		|| { echo "Python cannot make a virtual environment. Install python3-venv."; exit 2; }
	@echo "Installing the locked packages into .venv. This takes a few minutes, once."
	@$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[demo,postgres,redis,dev]'
	@$(BIN)/pip install --quiet --constraint requirements.lock --no-deps lpips
	@touch $@

# What many owners still serve a generator with. A test loads Vestige's output under these.
$(OLDER): | $(INSTALLED)
	@$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) transformers==4.57.6 \
		diffusers==0.35.2 huggingface_hub==0.36.0 tokenizers==0.22.1 peft==0.17.1
	@touch $@

lock:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[demo,postgres,redis,dev]'
	$(BIN)/pip install --quiet --no-deps lpips
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
