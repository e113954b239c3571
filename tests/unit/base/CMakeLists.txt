mapperd_test(base_test LABEL unit DEPS sim)
