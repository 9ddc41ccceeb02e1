# Each tests/fuzz/fuzz-NAME.c is a libFuzzer target, linked with the other C files of that folder.

FUZZ ?= $(patsubst tests/fuzz/fuzz-%.c,%,$(wildcard tests/fuzz/fuzz-*.c))
FUZZ_SECONDS ?= 600
# For check-fuzz. A run that opens a database takes as long as a hundred others.
FUZZ_RUNS = $(if $(filter snapshot,$*),100,2000)

# A second make builds them, in a folder of their own. Optimizing would double the short run's cost.
.PHONY: fuzz check-fuzz
fuzz: FUZZ_LEVEL := 1
check-fuzz: FUZZ_LEVEL := 0
fuzz check-fuzz:
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going BUILD=$(BUILD)/$@ CC=$(CLANG) SANITIZE=1 WARNINGS= \
		CFLAGS='-O$(FUZZ_LEVEL) -gline-tables-only -fsanitize=fuzzer-no-link' $(FUZZ:%=run-$@-%)

FUZZ_SUPPORT := $(BUILD)/obj/fuzz-support.a

$(FUZZ_SUPPORT): $(patsubst %.c,$(BUILD)/obj/%.o, \
	$(filter-out tests/fuzz/fuzz-%,$(wildcard tests/fuzz/*.c)))

# Of the daemon's capture, they need only the marks.
$(FUZZ:%=$(BUILD)/fuzz-%): $(BUILD)/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_SUPPORT) \
		$(BUILD)/obj/fuzz-subjects.a $(TRACK) $(STORE) $(WORKER) $(BASE)
	$(LINK) -fsanitize=fuzzer -no-pie -o $@ $^ $(DAEMON_LIBS) $(WORKER_LIBS) $(CLI_LIBS)

$(BUILD)/obj/fuzz-subjects.a: $(call objects,cli/profile cli/export cli/net) \
	$(patsubst %,$(BUILD)/obj/%.o,cli/timestamp cli/remote/wire daemon/capture/marks \
	daemon/capture/queue)

FUZZ_RUN = mkdir -p $<.corpus && $< $<.corpus -artifact_prefix=$<. -timeout=60 -reload=0
FUZZ_REPORT = >$<.log 2>&1 && echo "fuzz-$*: $$(tail -n 1 $<.log)" || \
	{ grep -v '^\#' $<.log; exit 1; }

run-fuzz-%: $(BUILD)/fuzz-%
	@$(FUZZ_RUN) -max_total_time=$(FUZZ_SECONDS) $(FUZZ_REPORT)

# The operands of comparisons include addresses, which would make each run different.
run-check-fuzz-%: $(BUILD)/fuzz-%
	@rm -rf $<.corpus && $(FUZZ_RUN) -seed=1 -runs=$(FUZZ_RUNS) -use_cmp=0 $(FUZZ_REPORT)
