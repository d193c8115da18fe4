# A test compares the stack reader's table with CPython's own headers.
$(BUILD)/tests/e2e-tests: $(addprefix $(BUILD)/launcher/proc/,python/layout.o elf.o memory.o process.o)
