# Each target installs the tools that it needs into TOOLGATE_TOOLS. See docs/testing.md.

export TOOLGATE_TOOLS ?= $(CURDIR)/.tools
# The command embeds this module when it is built, and the tests load it.
export TOOLGATE_WASM := $(CURDIR)/dist/toolgate.wasm
unexport TOOLGATE_NO_MODULE

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
RELEASE := d27979b
RELEASED := $(TARGET_DIR)/released
PYTHON := PYTHONPATH=tests "$(TOOLGATE_TOOLS)/python/bin/python"
DEMO_PYTHON := TOOLGATE="$(TARGET_DIR)/debug/toolgate" $(PYTHON)
# The end-to-end tests of each directory share their Envoys, and so one worker. 0 means no workers.
WORKERS := 3
WEB_LINTERS := $(TOOLGATE_TOOLS)/web-lint/node_modules
CONSOLE_ASSETS := crates/authz/src/server/console/assets
# `build` tests the optimised command, which takes much longer to compile.
TESTED_BUILD := debug-build
LINTERS := "$(TOOLGATE_TOOLS)/lint/bin"
CARGO_TEST := cargo test --locked --workspace

DATA_SUITES := toolgate-catalog/data-suites,toolgate-detect/data-suites

# Leaves an unchanged file alone, so that cargo does not rebuild what embeds it.
publish = mkdir -p dist && { cmp -s "$(1)" $(2) || install -m $(3) "$(1)" $(2); }

.PHONY: build module dist compose-test demo check test test-native test-data test-mesh bench lint
.PHONY: released-source debug-build demo-build console-demo test-tools test-upgrade
.PHONY: check-module check-dependencies

build: module
	cargo build --locked --release -p toolgate
	@$(call publish,$(TARGET_DIR)/release/toolgate,dist/toolgate,755)

# For the tests: the released module, in a command that shares the Rust tests' build.
debug-build: module
	cargo build --locked --workspace --all-targets
	@$(call publish,$(TARGET_DIR)/debug/toolgate,dist/toolgate,755)

# Cargo leaves out LTO unless the cdylib is all that it builds.
module:
	@scripts/setup.sh wasm
	cargo rustc --locked -p toolgate-filter --crate-type cdylib --target wasm32-wasip1 --profile wasm
	@$(call publish,$(TARGET_DIR)/wasm32-wasip1/wasm/toolgate_filter.wasm,dist/toolgate.wasm,644)

# The released module, and a command without optimisation, which compiles much sooner.
demo-build:
	@echo "[1/3] Building the filter"
	@$(MAKE) --no-print-directory module
	@echo "[2/3] Building the command and the service"
	cargo build --locked -p toolgate
	@echo "[3/3] Installing Envoy and the MCP SDK"
	@scripts/setup.sh python envoy

demo: demo-build
	@$(DEMO_PYTHON) scripts/demo.py

console-demo: demo-build
	@$(DEMO_PYTHON) scripts/console_demo.py

# The quick checks, which build neither the module nor the release command.
check: lint test-native

# No Rust test loads the module.
test-native:
	TOOLGATE_NO_MODULE=1 $(CARGO_TEST) --no-fail-fast

test-tools:
	@scripts/setup.sh python mcp1 cmcp node envoy oldest-envoy postgres promtool skopeo openssl \
		chromium git curl pgbouncer faketime rsyslog

test: $(TESTED_BUILD) test-tools
	$(CARGO_TEST) --no-fail-fast
	$(PYTHON) -m pytest -n $(WORKERS) --dist=loadgroup $(PYTEST)

# The suites on third parties' test data: make test-data DATA=DIRECTORY
test-data: $(TESTED_BUILD)
	$(if $(DATA),,$(error name the data's directory: make test-data DATA=DIRECTORY))
	@scripts/setup.sh python mcp1 cmcp node envoy oldest-envoy postgres kubernetes
	TOOLGATE_DATA="$(abspath $(DATA))" $(CARGO_TEST) \
		--features $(DATA_SUITES) --test data_suites
	$(PYTHON) -m pytest -m data --data="$(DATA)" $(PYTEST)

# As root, with Go. The namespace that it runs in has no way out.
test-mesh: build
	@scripts/setup.sh python mcp1 node envoy oldest-envoy postgres kubernetes mesh
	unshare --net env $(PYTHON) -m pytest --mesh tests/mesh $(PYTEST)

released-source:
	mkdir -p "$(RELEASED)" && git archive $(RELEASE) | tar -x -C "$(RELEASED)"

# Builds the last release, and runs it beside this one on one store.
test-upgrade: build released-source
	@scripts/setup.sh python envoy oldest-envoy postgres faketime
	cd "$(RELEASED)" && TOOLGATE_NO_MODULE=1 cargo build --locked --target-dir target -p toolgate
	$(PYTHON) -m pytest -m released --released="$(RELEASED)/target/debug/toolgate" $(PYTEST)

# An archive, the module as an OCI image and their checksums, in dist/release.
dist: build
	scripts/dist.sh

# With Docker and official images. With LOCAL=1, as root, with Podman and images of local programs.
compose-test: $(if $(LOCAL),build)
ifdef LOCAL
	@scripts/setup.sh python envoy postgres compose
	envoy/compose/local-engine.sh envoy/compose/test.sh
else
	envoy/compose/test.sh
endif

# All rows, or some: make bench ROWS=small,large DATA=DIRECTORY
bench: build released-source
	@scripts/setup.sh python envoy h2load postgres
	cargo build --locked --release -p toolgate -p toolgate-authz --examples
	CARGO_TARGET_DIR=target $(MAKE) -C "$(RELEASED)" module
	$(PYTHON) -m bench --helpers "$(TARGET_DIR)/release/examples" \
		--released-module "$(RELEASED)/dist/toolgate.wasm" \
		$(if $(DATA),--data "$(DATA)") $(if $(ROWS),--rows $(ROWS)) $(BENCH)

lint:
	@scripts/setup.sh wasm python lint web-lint
	cargo fmt --all --check
	$(PYTHON) scripts/check_circles.py
	cargo clippy --locked --workspace --all-targets --features $(DATA_SUITES) -- -D warnings
	cargo clippy --locked -p toolgate-filter --lib --target wasm32-wasip1 -- -D warnings
	$(LINTERS)/ruff format --check
	$(LINTERS)/ruff check
	$(LINTERS)/mypy --python-executable "$(TOOLGATE_TOOLS)/python/bin/python"
	NODE_PATH="$(WEB_LINTERS)" "$(WEB_LINTERS)/.bin/eslint" --max-warnings 0 \
		--config scripts/web/eslint.config.cjs $(CONSOLE_ASSETS)
	"$(WEB_LINTERS)/.bin/tsc" --noEmit --checkJs --strict --target es2022 $(CONSOLE_ASSETS)/console.js
	git ls-files -z '*.sh' .ci/run | xargs -0 $(LINTERS)/shellcheck

check-module: module
	@scripts/setup.sh python oldest-envoy
	$(PYTHON) scripts/check_module.py

check-dependencies:
	@scripts/setup.sh cargo-deny
	"$(TOOLGATE_TOOLS)/cargo-deny/env/bin/cargo-deny" --locked check bans licenses sources
