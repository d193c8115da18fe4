# The tests. FILTER picks some of them by Criterion's pattern: make test-e2e FILTER='signals/*'

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
TEST_FLAGS  = $(LANGUAGE) -Itests -Wall -Wextra $(if $(WERROR),-Werror) -O1 -g -MMD -MP
CRITERION   = $(shell $(PKG_CONFIG) --libs criterion)

UNIT_SOURCES := $(wildcard tests/unit/*.c) $(filter-out launcher/main.c,$(SOURCES))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)
E2E_OBJECTS  := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/e2e/*.c tests/support/*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/jobs/*.c tests/rigs/*.c))

.PHONY: test test-unit test-e2e e2e-programs demo

test: $(BUILD)/tests/unit-tests e2e-programs
	$(BUILD)/tests/unit-tests
	tests/stage $(BUILD) e2e-tests

test-unit: $(BUILD)/tests/unit-tests
	$< $(if $(FILTER),--filter '$(FILTER)')

test-e2e: e2e-programs
	tests/stage $(BUILD) e2e-tests $(if $(FILTER),--filter '$(FILTER)')

e2e-programs: all static $(BUILD)/tests/e2e-tests $(TEST_PROGRAMS)

demo: all
	tools/demo $(BUILD)/trainbox

$(BUILD)/tests/unit-tests: $(UNIT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS) $(CRITERION) -lm

$(BUILD)/tests/e2e-tests: $(E2E_OBJECTS)
	$(CC) -o $@ $^ $(LIBS) $(CRITERION)

$(BUILD)/sanitized/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(SANITIZERS) -c -o $@ $<

$(E2E_OBJECTS): $(BUILD)/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -c -o $@ $<

$(TEST_PROGRAMS): $(BUILD)/%: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -pthread $(LINK_FLAGS) -o $@ $< $(LIBS)
