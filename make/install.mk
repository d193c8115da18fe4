# Installing, and the release files. `make dist ARCH=arm64` cross-builds those of aarch64.

BINDIR  ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
PROGRAM ?= $(BUILD)/trainbox

INSTALLED_DATA := man/trainbox.1:man/man1 completions/bash/trainbox:bash-completion/completions \
                  completions/zsh/_trainbox:zsh/site-functions completions/fish/trainbox.fish:fish/vendor_completions.d

TEST_TOOLS ?= /opt/trainbox-tests
SYSROOT    ?= $(TEST_TOOLS)/arm64

.PHONY: install uninstall dist static-arm64

install: $(PROGRAM) man completions
	$(call say,INSTALL $(DESTDIR)$(PREFIX))
	install -D -m 755 $(PROGRAM) '$(DESTDIR)$(BINDIR)/trainbox'
	for pair in $(INSTALLED_DATA); do \
		install -D -m 644 -t '$(DESTDIR)$(DATADIR)'/$${pair#*:} $(BUILD)/$${pair%:*} || exit; \
	done

uninstall:
	$(call say,UNINSTALL $(DESTDIR)$(PREFIX))
	rm -f '$(DESTDIR)$(BINDIR)/trainbox'
	for pair in $(INSTALLED_DATA); do rm -f '$(DESTDIR)$(DATADIR)'/$${pair#*:}/$$(basename $${pair%:*}); done

# `make deps-all` unpacks the arm64 libraries into $(SYSROOT).
static-arm64: | $(AFTER_DEPS)
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
		$(MAKE) static BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc CPPFLAGS='-idirafter $(SYSROOT)/usr/include' \
		LDFLAGS='-L$(SYSROOT)/lib/aarch64-linux-gnu -L$(SYSROOT)/usr/lib/aarch64-linux-gnu'

CROSS := $(filter arm64,$(ARCH))

dist: $(if $(CROSS),static-arm64,static) man completions
	+MAKE='$(MAKE)' tools/dist $(VERSION) $(BUILD) $(BUILD)/$(CROSS)/trainbox-static $(CROSS)
