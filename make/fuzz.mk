# Each tests/fuzz/NAME.c is a libFuzzer target, built with ASan and UBSan. `make fuzz` runs them all and
# `make fuzz-NAME` one, for FUZZ_SECONDS each. tests/fuzz/NAME.dict and tests/fuzz/NAME.seeds/ are used if they
# exist. What a target learns is kept in $(BUILD)/fuzz/NAME.corpus, and an input that fails beside it.

FUZZ_CC      ?= clang
FUZZ_SECONDS ?= 60

FUZZ_NAMES   := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/%.o,$(filter-out launcher/main.c,$(SOURCES)))

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)

fuzz: $(FUZZ_NAMES:%=fuzz-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	$(call say,FUZZ $*)
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix=$<- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $<.corpus $(wildcard tests/fuzz/$*.seeds)

$(FUZZ_NAMES:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: $(BUILD)/fuzz/tests/fuzz/%.o $(FUZZ_OBJECTS)
	$(call say,LD $@)
	$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# The ordinary build comes first, for the files that it generates.
$(BUILD)/fuzz/%.o: %.c | all
	@mkdir -p $(@D)
	$(call say,CC $< (for fuzzing))
	$(FUZZ_CC) $(TEST_FLAGS) $(SANITIZERS) -fsanitize=fuzzer-no-link -c -o $@ $<
