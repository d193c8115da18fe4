# A test compares the stack reader's table with CPython's own headers.
$(BUILD)/tests/e2e-tests: $(addprefix $(BUILD)/launcher/dump/python/,layout.o symbols.o)
