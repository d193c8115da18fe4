# Installing.

BINDIR  ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
PROGRAM ?= $(BUILD)/trainbox

INSTALLED_DATA := man/trainbox.1:man/man1 completions/bash/trainbox:bash-completion/completions \
                  completions/zsh/_trainbox:zsh/site-functions completions/fish/trainbox.fish:fish/vendor_completions.d

.PHONY: install uninstall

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
