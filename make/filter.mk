# The default seccomp filter is compiled while trainbox is built. When cross-compiling, these two stand for the
# build machine's tools, and it needs its own libseccomp.

CC_FOR_BUILD         ?= cc
PKG_CONFIG_FOR_BUILD ?= env -u PKG_CONFIG_LIBDIR -u PKG_CONFIG_SYSROOT_DIR pkg-config

$(BUILD)/tools/compile-filter: tools/compile-filter.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC_FOR_BUILD) -std=gnu11 -Ilauncher $(WARNINGS) -o $@ $< $$($(PKG_CONFIG_FOR_BUILD) --cflags --libs libseccomp)

$(BUILD)/generated/deny-list.inc: $(BUILD)/tools/compile-filter
	@mkdir -p $(@D)
	$(call say,GEN $@)
	$< >$@

$(BUILD)/launcher/box/privileges/filter.o $(BUILD)/sanitized/launcher/box/privileges/filter.o: $(BUILD)/generated/deny-list.inc
