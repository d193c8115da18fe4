# The shipped profiles are built into the binary. Comments are emptied, not removed, to keep the line numbers.

PROFILES := $(sort $(wildcard profiles/*.yaml))

$(BUILD)/generated/profiles.inc: $(PROFILES) profiles
	@mkdir -p $(@D)
	$(call say,GEN $@)
	for file in $(PROFILES); do \
		echo "{\"$$(basename $$file .yaml)\","; sed 's/^ *#.*//; s/[\\"]/\\&/g; s/.*/"&\\n"/' $$file; echo '},'; \
	done >$@

$(addsuffix /launcher/settings/profile/search.o,$(BUILD) $(BUILD)/sanitized): $(BUILD)/generated/profiles.inc
