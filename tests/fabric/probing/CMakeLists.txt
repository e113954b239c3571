mapperd_test(probing_test LABEL fabric DEPS sim)
