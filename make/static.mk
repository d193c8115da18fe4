# libcgroup.a refers to the user database, in code that trainbox never calls. A static program cannot look there,
# so this keeps that part of glibc out, and with it the linker's warnings.
USER_DATABASE := getpwnam getpwnam_r getpwuid getgrnam getgrnam_r getgrgid

$(BUILD)/trainbox-static: private LINK_FLAGS += \
	$(foreach name,$(USER_DATABASE),-Wl,--wrap=$(name),--defsym=__wrap_$(name)=abort)
