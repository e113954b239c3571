mapperd_test(verify_test LABEL unit DEPS verify)
