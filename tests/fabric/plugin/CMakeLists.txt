mapperd_test(plugin_test LABEL fabric DEPS sim)
