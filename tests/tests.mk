# Tests that need no privileges: each tests/unit/test-*.c and tests/replay/test-*.c is a cmocka
# program, linked with the other C files of its folder.

C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test-*.c tests/replay/test-*.c))
C_TEST_SUPPORT := $(BUILD)/obj/test-support.a

$(C_TEST_SUPPORT): $(patsubst %.c,$(BUILD)/obj/%.o, \
	$(filter-out tests/unit/test-% tests/replay/test-%,$(wildcard tests/unit/*.c tests/replay/*.c)))

$(C_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(C_TEST_SUPPORT) $(CLI) $(DAEMON) $(TRACK) $(STORE) \
		$(WORKER) $(BASE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lcmocka $(DAEMON_LIBS) $(WORKER_LIBS) $(CLI_LIBS)

.PHONY: check-unit
check-unit: $(C_TESTS) $(BUILD)/profd-worker
	@set -e; for test in $(C_TESTS); do PROFD_WORKER=$(BUILD)/profd-worker $$test; done

# The targets that users run. Each installs what it lacks before anything is built, so the rest is
# left to a second make. What root built is then given to the sudo caller, whose next plain `make`
# would fail on it otherwise.

PYTHON := PYTHONPYCACHEPREFIX=$(abspath $(BUILD))/cache/python /usr/bin/python3
# profd sees only its own PID namespace, so in a new one it records nothing else on the host.
ISOLATE := unshare --pid --fork --mount-proc --kill-child
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
GIVE_BACK = [ -z "$$SUDO_UID" ] || chown -hR "$$SUDO_UID:$$SUDO_GID" \
	$$([ "$$SUDO_UID" = "$$(stat -c %u .)" ] && echo $(BUILD) || echo $(BUILD)/demo) 2>/dev/null

.PHONY: check check-vm check-chdb demo bench lint root
check demo bench: root
check: MORE_GROUPS := check-vm install deb rpm $(if $(LINT),lint)
check-vm: MORE_GROUPS := install deb
check check-vm check-chdb demo bench lint:
	@$(PACKAGES) install build $@ $(MORE_GROUPS)
	@$(MAKE) $(SUBMAKE_FLAGS) run-$@; status=$$?; $(GIVE_BACK); exit $$status

root:
	@[ "$$(id -u)" = 0 ] || { echo "This loads BPF programs, which takes root." \
		"Run: sudo make $(MAKECMDGOALS)" >&2; exit 1; }

NODE_TOOLS := $(BUILD)/node/installed
CHDB := $(BUILD)/chdb/installed

$(NODE_TOOLS): tests/readers/package.json tests/readers/package-lock.json
$(CHDB): tests/chdb/package.json tests/chdb/package-lock.json
$(NODE_TOOLS): NPM_VERB := ci
# Its lock lists no other platform's engine, and `npm ci` insists on all of them.
$(CHDB): NPM_VERB := install
$(NODE_TOOLS) $(CHDB):
	@mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm $(NPM_VERB) --cache ../cache/npm --ignore-scripts --no-audit --no-fund \
		--loglevel=error
	@touch $@

# Unpacked, since installing it would add a user and a service. Its library is clickhouse-common.
CLICKHOUSE := $(BUILD)/clickhouse/usr/sbin/clickhouse-server

$(CLICKHOUSE):
	@$(PACKAGES) unpack clickhouse-server $(BUILD)/clickhouse

# Unpacked for the same reason. Its one library that the client lacks is libwrap0.
SSHD := $(BUILD)/sshd/usr/sbin/sshd

$(SSHD):
	@$(PACKAGES) unpack openssh-server $(BUILD)/sshd

.PHONY: run-check beside-system-tests check-sanitize check-system run-demo run-bench
run-check: all deb $(C_TESTS) $(NODE_TOOLS) $(SSHD) $(CLICKHOUSE)
	@$(MAKE) --keep-going check-system beside-system-tests
	@$(MAKE) run-check-vm

# The system tests keep about one core busy, and these share another. LINT=1 adds the linters.
beside-system-tests:
	@MAKEFLAGS= $(MAKE) --no-print-directory $(MAKEOVERRIDES) --keep-going check-unit check-sanitize \
		$(VM_IMAGE) $(if $(LINT),run-lint) >$(BUILD)/$@.log 2>&1; status=$$?; \
		cat $(BUILD)/$@.log; exit $$status

check-sanitize:
	@$(MAKE) BUILD=$(BUILD)/sanitize SANITIZE=1 check-unit

# Some of them: make check-system PYTEST_FLAGS='-k record'
check-system: all $(NODE_TOOLS) $(SSHD) $(CLICKHOUSE)
	PROFD_BUILD=$(BUILD) $(PYTHON) -m pytest tests/system $(PYTEST_FLAGS)

run-demo: all
	@$(ISOLATE) tests/demo.sh $(BUILD)

# Each tests/bench/sim/simulate-*.c is a program, linked with the other C files of that folder.
SIMULATORS := $(patsubst tests/bench/sim/%.c,$(BUILD)/%,$(wildcard tests/bench/sim/simulate-*.c))
SIMULATOR_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o, \
	$(filter-out tests/bench/sim/simulate-%,$(wildcard tests/bench/sim/*.c)))

$(SIMULATORS): $(BUILD)/%: $(BUILD)/obj/tests/bench/sim/%.o $(SIMULATOR_SUPPORT) $(STORE) $(BASE)
	$(LINK) -o $@ $^ $(CLI_LIBS)

# The fleet's SQL on a current ClickHouse. The engine takes over 500 MB, so `check` leaves it out.
.PHONY: run-check-chdb
run-check-chdb: $(BUILD)/profctl $(SIMULATORS) $(CHDB)
	PROFD_BUILD=$(BUILD) $(PYTHON) -m pytest tests/chdb $(PYTEST_FLAGS)

# Some of them: make bench BENCH='compile'
run-bench: all $(SIMULATORS) $(NODE_TOOLS) $(CLICKHOUSE)
	@PROFD_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -m bench $(BENCH)

include tests/fuzz/fuzz.mk
include tests/vm/vm.mk
include tests/lint.mk
