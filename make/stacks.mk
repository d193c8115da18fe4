# A test compares the stack reader's table with CPython's own headers. The linker drops the rest of the file.
$(BUILD)/tests/e2e-tests: $(BUILD)/launcher/proc/python/layout.o
