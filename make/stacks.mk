# A test compares the stack reader's table with CPython's own headers. The other objects are what its file needs.
$(BUILD)/tests/e2e-tests: $(addprefix $(BUILD)/launcher/proc/,python/layout.o elf.o memory.o process.o) \
                          $(filter $(BUILD)/launcher/base/%,$(OBJECTS))
