# The programs of the replay benchmark.

TAPE_PROGRAMS := $(BUILD)/record-events $(BUILD)/replay-events

$(TAPE_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/tests/bench/replay/%.o \
		$(BUILD)/obj/tests/bench/replay/tape.o $(DAEMON) $(TRACK) $(STORE) $(BASE)
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

run-bench: $(TAPE_PROGRAMS)
