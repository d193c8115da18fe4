# The tests. `test` runs the unit tests and the light end-to-end tests, and `test-all` then those marked HEAVY.
# FILTER picks tests of either kind by Criterion's pattern: make test-e2e FILTER='signals/*'

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
TEST_FLAGS  = $(LANGUAGE) -Itests -Wall -Wextra $(if $(WERROR),-Werror) -O1 -g -MMD -MP
CRITERION   = $(shell $(PKG_CONFIG) --libs criterion)

UNIT_SOURCES := $(wildcard tests/unit/*.c) $(filter-out launcher/main.c,$(SOURCES))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)
E2E_OBJECTS  := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/e2e/*.c tests/support/*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/jobs/*.c tests/rigs/*.c))

.PHONY: test test-all test-unit test-e2e e2e-programs demo

test: $(BUILD)/tests/unit-tests e2e-programs
	$(BUILD)/tests/unit-tests
	TEST_SET=light tests/stage $(BUILD) e2e-tests

# The variable keeps `test` from saying that the heavy tests were left out.
test-all: export HEAVY_TESTS_FOLLOW := 1
test-all: test e2e-programs
	TEST_SET=heavy tests/stage $(BUILD) e2e-tests

test-unit: $(BUILD)/tests/unit-tests
	$< $(if $(FILTER),--filter '$(FILTER)')

test-e2e: e2e-programs
	tests/stage $(BUILD) e2e-tests $(if $(FILTER),--filter '$(FILTER)')

e2e-programs: all static $(BUILD)/tests/e2e-tests $(TEST_PROGRAMS)

demo: all
	tools/demo $(BUILD)/trainbox

$(BUILD)/tests/unit-tests: $(UNIT_OBJECTS)
	@mkdir -p $(@D)
	$(call say,LD $@)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS) $(CRITERION) -lm

$(BUILD)/tests/e2e-tests: $(E2E_OBJECTS)
	$(call say,LD $@)
	$(CC) -o $@ $^ $(LIBS) $(CRITERION)

$(BUILD)/sanitized/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $< (with sanitizers))
	$(CC) $(TEST_FLAGS) $(SANITIZERS) -c -o $@ $<

$(E2E_OBJECTS): $(BUILD)/%.o: %.c VERSION | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC) $(TEST_FLAGS) -c -o $@ $<

$(TEST_PROGRAMS): $(BUILD)/%: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC) $(TEST_FLAGS) -pthread $(LINK_FLAGS) -o $@ $< $(LIBS)
