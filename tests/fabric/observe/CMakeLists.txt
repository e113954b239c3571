mapperd_test(observe_test LABEL fabric DEPS sim)
