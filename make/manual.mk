# What is made from the option table: the man page, the completions and the table in docs/options.md. The table in
# docs/errors.md is made from that of known errors.
# The completions get the file names that their shells look for.

MAN_PAGE      := $(BUILD)/man/trainbox.1
COMPLETIONS   := $(addprefix $(BUILD)/completions/,bash/trainbox zsh/_trainbox fish/trainbox.fish)
PROFILE_NAMES := $(sort $(basename $(notdir $(wildcard profiles/*.yaml))))
PRINT_OPTIONS := $(BUILD)/tools/print-options

.PHONY: man completions options-table errors-table

man: $(MAN_PAGE)
completions: $(COMPLETIONS)

# The tests read these from $MANUAL.
e2e-programs: man completions $(BUILD)/generated/options.markdown $(BUILD)/generated/errors.markdown
export MANUAL := $(abspath $(BUILD))

# This runs on the build machine, so it is compiled from source with that machine's tools. The option table points
# at its readers and checks, which brings in most of settings/.
$(PRINT_OPTIONS): tools/print-options.c launcher/settings/profile/trust.c \
                  $(filter-out %/settings.c,$(wildcard launcher/settings/*.[ch] launcher/base/*.[ch])) | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC_FOR_BUILD) -std=gnu11 -D_GNU_SOURCE -Ilauncher $(WARNINGS) -o $@ $(filter %.c,$^) \
		$$($(PKG_CONFIG_FOR_BUILD) --cflags --libs libcap jansson) -pthread

$(addprefix $(BUILD)/generated/options.,man markdown bash zsh fish): $(BUILD)/generated/options.%: $(PRINT_OPTIONS) profiles
	@mkdir -p $(@D)
	$(call say,GEN $@)
	$< $* $(PROFILE_NAMES) >$@

$(MAN_PAGE):                            docs/trainbox.1.in              $(BUILD)/generated/options.man VERSION
$(BUILD)/completions/bash/trainbox:      tools/completions/trainbox.bash $(BUILD)/generated/options.bash
$(BUILD)/completions/zsh/_trainbox:      tools/completions/trainbox.zsh  $(BUILD)/generated/options.zsh
$(BUILD)/completions/fish/trainbox.fish: tools/completions/trainbox.fish $(BUILD)/generated/options.fish

# A template's #! line is there for shellcheck; the result is sourced, not run.
$(MAN_PAGE) $(COMPLETIONS):
	@mkdir -p $(@D)
	$(call say,GEN $@)
	sed -e '1{/^#!/d}' -e 's/@VERSION@/$(VERSION)/' -e 's/@PROFILES@/$(subst $() ,$(COMMA) ,$(PROFILE_NAMES))/' \
		-e '/@OPTIONS@/{r $(word 2,$^)' -e 'd}' $< >$@

COMMA := ,

$(BUILD)/generated/errors.markdown: tools/print-errors.c $(BUILD)/launcher/verdict/errors/known_errors.o
	@mkdir -p $(@D) $(BUILD)/tools
	$(call say,GEN $@)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -o $(BUILD)/tools/print-errors $^
	$(BUILD)/tools/print-errors >$@

options-table errors-table: %-table: $(BUILD)/generated/%.markdown
	$(call say,GEN docs/$*.md)
	sed -i -e '/^<!-- make $@/r $<' -e '/^<!-- make $@/,/^<!-- end/{/^<!--/!d}' docs/$*.md
