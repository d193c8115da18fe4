# The formatter and the linters, on all code.
# A file that has passed clang-tidy is not read again until it or one of its headers changes.

C_FILES      := $(shell find launcher tests tools -name '*.[ch]')
PYTHON_FILES := $(shell find launcher tests tools docs -name '*.py')
SHELL_FILES  := $(shell grep -rlE '^\#!(/usr/bin/env bash|/bin/sh)' .ci tests tools docs)
TIDY_STAMPS  := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

.PHONY: lint format

lint: $(TIDY_STAMPS)
	tools/check-layers
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SHELL_FILES)
	flake8 $(PYTHON_FILES)
	mypy --strict --cache-dir $(BUILD)/mypy $(filter launcher/% tools/%,$(PYTHON_FILES))

format:
	clang-format -i $(C_FILES)

# With its default budget of 225,000 steps for each function, the analyser takes most of the lint's time.
ANALYSER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=50000

$(BUILD)/tidy/%.ok: %.c .clang-tidy make/lint.mk | all
	@mkdir -p $(@D)
	$(call say,TIDY $<)
	$(CC) $(LANGUAGE) -Itests -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	clang-tidy --quiet $< -- $(LANGUAGE) -Itests $(ANALYSER_BUDGET) >$@.log 2>&1 || \
		{ grep -A2 "error:" $@.log; false; }
	@mv $@.log $@
