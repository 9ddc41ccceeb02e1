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
