UV = .uv/bin/uv
BIN = .venv/bin
LOWEST = build/lowest
# The tests start many processes, which would otherwise each compile the source.
PYTEST = PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

.PHONY: install demo test quick lint docs test-lowest test-install

install: .venv/.installed

demo: install
	$(BIN)/recsys demo

test: install
	$(PYTEST) -n 2

quick: install
	$(PYTEST) -n 2 -p support.unit_guard tests/unit

docs: | $(UV)
	$(UV) run --quiet --frozen --isolated --only-group docs zensical build --strict --clean

# Run the demo on the lowest versions that pyproject.toml allows. The pins make the install fail
# if one dependency forces another above its bound. Bytecode is left to the modules that load.
test-lowest: | $(UV)
	rm -rf $(LOWEST) && $(UV) venv --quiet $(LOWEST)
	grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(LOWEST)/pins.txt
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct --no-compile-bytecode \
		--constraints $(LOWEST)/pins.txt --all-extras --requirements pyproject.toml --editable .
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/recsys demo --workspace $(LOWEST)/demo

# Run the README's install commands on the last commit, from a git URL.
test-install: | $(UV)
	PATH="$(CURDIR)/.uv/bin:$$PATH" bash .ci/check-install

# mypy does not follow setuptools' package-dir, so it checks a copy laid out as installed.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed && cp -Rp recsys build/typed
	cp -Rp flows expectations deployments build/typed/recsys
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache recsys
	cd build/typed && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

.venv/.installed: pyproject.toml .python-version uv.lock | $(UV)
	$(UV) sync --frozen --all-extras
	touch $@

$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv
