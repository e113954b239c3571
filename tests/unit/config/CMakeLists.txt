mapperd_test(settings_test LABEL unit DEPS config)
