VERSION := $(shell cat VERSION)

PREFIX     ?= /usr/local
BUILD      ?= build
CFLAGS     ?= -O2 -g
PKG_CONFIG ?= pkg-config

LIBRARIES := libcgroup libseccomp libcap yaml-0.1 jansson libdw

# Expanded late, so that `make deps test` asks pkg-config only after `deps` has run.
LIBRARY_CFLAGS = $(shell $(PKG_CONFIG) --cflags $(LIBRARIES))
LIBS           = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -liberty -pthread
STATIC_LIBS    = $(shell $(PKG_CONFIG) --static --libs $(LIBRARIES)) -liberty -pthread

# Shared libraries would add a third or more to the launch time, so they are linked in where the distribution has
# their archives. Packagers may prefer LINK_LIBRARIES=shared.
ARCHIVES        = $(foreach name,cgroup seccomp cap yaml jansson dw elf z bz2 lzma, \
                    $(shell $(CC) -print-file-name=lib$(name).a))
LINK_LIBRARIES ?= $(if $(filter-out /%,$(ARCHIVES)),shared,static)
PROGRAM_LIBS    = $(if $(filter shared,$(LINK_LIBRARIES)),$(LIBS), \
                    -Wl,-Bstatic $(STATIC_LIBS) -Wl,-Bdynamic)

LANGUAGE  = -std=gnu11 -D_GNU_SOURCE -DTRAINBOX_VERSION='"$(VERSION)"' -Ilauncher -I$(BUILD)/generated \
            $(LIBRARY_CFLAGS)
WARNINGS := -Wall -Wextra -Wconversion -Wsign-conversion -Wshadow -Wformat=2 -Wcast-qual -Wwrite-strings \
            -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef $(if $(WERROR),-Werror)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE
LINK_FLAGS := -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections,--as-needed

SOURCES := $(wildcard launcher/*.c launcher/*/*.c launcher/*/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all static clean deps deps-all
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

# A recipe prints one short line through `say`. V=1 prints its commands instead, and `make -s` neither.
ifneq ($(V),1)
.SILENT:
QUIET := $(findstring s,$(firstword -$(MAKEFLAGS)))
MAKEFLAGS += --no-print-directory
say = $(if $(QUIET),,$(info $(1)))
endif

# With `deps` or `deps-all` among the goals, nothing is compiled before it is done, even under -j.
AFTER_DEPS := $(filter deps deps-all,$(MAKECMDGOALS))

all: $(BUILD)/trainbox
static: $(BUILD)/trainbox-static

$(BUILD)/trainbox: $(OBJECTS)
	$(call say,LD $@)
	$(CC) $(CFLAGS) -pie $(LINK_FLAGS) $(LDFLAGS) -o $@ $^ $(PROGRAM_LIBS)

# libcgroup names these for its rules file, which trainbox never reads. In a static binary they would load the
# image's own C library, so they are not linked at all.
NO_NAME_SERVICE := $(foreach name,getpwnam getpwuid getpwnam_r getgrnam getgrgid getgrnam_r, \
                     -Wl,--wrap=$(name),--defsym=__wrap_$(name)=abort)

STATIC_LINK_FLAGS := -static-pie -s $(NO_NAME_SERVICE) $(LINK_FLAGS)

# The map tells tools/notices which libraries went in.
$(BUILD)/trainbox-static: $(OBJECTS)
	$(call say,LD $@)
	$(CC) $(CFLAGS) $(STATIC_LINK_FLAGS) -Wl,-Map=$@.map $(LDFLAGS) -o $@ $^ $(STATIC_LIBS)

$(BUILD)/launcher/%.o: launcher/%.c VERSION | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) -ffunction-sections -fdata-sections $(CPPFLAGS) $(CFLAGS) \
		-MMD -MP -c -o $@ $<

# `make deps demo` and `make deps wheel` install only what that goal needs.
GOAL := $(filter-out deps,$(MAKECMDGOALS))
deps:
	tools/deps $(or $(if $(word 2,$(GOAL)),,$(filter demo wheel,$(GOAL))),test)

# If both are goals, they take turns: apt runs only once at a time.
deps-all: | $(filter deps,$(MAKECMDGOALS))
	tools/deps all

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard make/*.mk))
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
