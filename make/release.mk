# The release files. Each packs the same tree: the static binary, the man page, the completions and the notices.
# ARCH=arm64 cross-builds, with the libraries that `make deps-all` unpacks into $(SYSROOT).

TEST_TOOLS    ?= /opt/trainbox-tests
SYSROOT       ?= $(TEST_TOOLS)/arm64
PYTHON        ?= python3
RATTLER_BUILD ?= rattler-build

NATIVE := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(shell uname -m)))
CROSS  := $(filter-out $(NATIVE),arm64)
# Conda and kernel builds leave ARCH in the environment, with names of their own.
CHOSEN := $(filter $(NATIVE) $(CROSS),$(ARCH))
TARGET := $(or $(CHOSEN),$(NATIVE))
WHEELS := $(or $(CHOSEN),$(NATIVE) $(if $(wildcard $(SYSROOT)/archives),$(CROSS)))

# Where an architecture's binary is built.
build_of = $(BUILD)$(if $(filter $(CROSS),$(1)),/$(1))

.PHONY: dist wheel conda static-arm64 notices notices-$(NATIVE) notices-arm64 tree-amd64 tree-arm64

dist: tree-$(TARGET)
	tools/dist $(VERSION) $(TARGET) $(BUILD)/tree/$(TARGET) $(BUILD)/dist

wheel: $(WHEELS:%=tree-%)
	for arch in $(WHEELS); do $(PYTHON) tools/wheel/pack.py $(VERSION) $$arch $(BUILD)/tree/$$arch $(BUILD)/wheels || exit; done

# The package depends on no other, so its own folder is the only channel and no network is needed.
conda: tree-$(TARGET)
	TRAINBOX_VERSION=$(VERSION) TRAINBOX_TREE=$(abspath $(BUILD)/tree/$(TARGET)) $(RATTLER_BUILD) build \
		--recipe tools/conda/recipe.yaml --output-dir $(BUILD)/conda --channel $(abspath $(BUILD)/conda) \
		--target-platform linux-$(if $(filter amd64,$(TARGET)),64,aarch64)

tree-amd64 tree-arm64: tree-%: notices-% man completions
	rm -rf $(BUILD)/tree/$*
	$(MAKE) --silent install DESTDIR=$(BUILD)/tree/$* PREFIX= BINDIR=/bin DATADIR=/share \
		PROGRAM=$(call build_of,$*)/trainbox-static --assume-old=$(call build_of,$*)/trainbox-static
	cp -r $(call build_of,$*)/notices/. $(BUILD)/tree/$*/share
	chmod -R a+rX $(BUILD)/tree/$*

notices notices-$(NATIVE): $(BUILD)/notices/doc/trainbox/NOTICE $(BUILD)/notices/trainbox/relink

$(BUILD)/notices/doc/trainbox/NOTICE: $(BUILD)/trainbox-static tools/notices LICENSE
	$(call say,GEN $@)
	rm -rf $(@D)
	tools/notices $<.map $(@D) $(SYSROOT)

# The LGPL asks that whoever gets a static binary can link it again with a library of their own.
$(BUILD)/notices/trainbox/relink: $(OBJECTS) Makefile
	@mkdir -p $(@D)
	$(call say,GEN $@)
	$(CC) -r -nostdlib -Wl,--strip-debug -o $(@D)/trainbox.o $(OBJECTS)
	printf '%s\n' '#!/bin/sh' \
		'exec $${CC:-cc} $(STATIC_LINK_FLAGS) -o trainbox "$$(dirname "$$0")/trainbox.o" "$$@" $(filter-out -L%,$(STATIC_LIBS))' >$@

ifneq ($(CROSS),)
notices-arm64: static-arm64
static-arm64 notices-arm64: %-arm64: | $(AFTER_DEPS)
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
		$(MAKE) $* BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc CPPFLAGS='-idirafter $(SYSROOT)/usr/include' \
		LDFLAGS='-L$(SYSROOT)/lib/aarch64-linux-gnu -L$(SYSROOT)/usr/lib/aarch64-linux-gnu'
else
static-arm64: static
endif
