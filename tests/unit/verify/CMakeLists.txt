mapperd_test(verify_test LABEL unit DEPS verify)
mapperd_optimize_test(verify_test)
