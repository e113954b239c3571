mapperd_test(realistic_fabric_test LABEL fabric DEPS sim)
