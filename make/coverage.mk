# The lines of launcher/ that the tests reach, counted by clang in a build of its own.

COVERAGE_FLAGS := -fprofile-instr-generate -fcoverage-mapping -mllvm -runtime-counter-relocation
COUNTERS       := $(BUILD)/coverage/counters.o

.PHONY: coverage

$(COUNTERS): tests/coverage/counters.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	clang $(TEST_FLAGS) -fPIE -c -o $@ $<

coverage: $(COUNTERS)
	$(MAKE) BUILD=$(BUILD)/coverage CC='clang -w -Qunused-arguments' CFLAGS='-O1 $(COVERAGE_FLAGS)' \
		SANITIZERS='$(SANITIZERS) $(COVERAGE_FLAGS)' LDFLAGS=$< \
		$(BUILD)/coverage/tests/unit-tests e2e-programs
	MANUAL=$(abspath $(BUILD)/coverage) tests/stage $(BUILD)/coverage tests/coverage/measure \
		$(if $(FILTER),--filter '$(FILTER)')
