# The shipped profiles and the Python hook are built into the binary, as pairs of a name and a text. Comments are
# emptied, not removed, to keep the line numbers.

$(BUILD)/generated/profiles.inc: $(sort $(wildcard profiles/*.yaml)) profiles
$(BUILD)/generated/hook.inc: $(sort $(wildcard launcher/box/hook/*.py))

$(BUILD)/generated/profiles.inc $(BUILD)/generated/hook.inc:
	@mkdir -p $(@D)
	$(call say,GEN $@)
	for file in $(filter %.yaml %.py,$^); do \
		echo "{\"$$(basename $$file .yaml)\","; sed 's/^ *#.*//; s/[\\"]/\\&/g; s/.*/"&\\n"/' $$file; echo '},'; \
	done >$@

$(addsuffix /launcher/settings/profile/search.o,$(BUILD) $(BUILD)/sanitized): $(BUILD)/generated/profiles.inc
$(addsuffix /launcher/box/hook/hook.o,$(BUILD) $(BUILD)/sanitized): $(BUILD)/generated/hook.inc
