mapperd_test(storm_test LABEL unit DEPS installer opensm_logic sim)
mapperd_optimize_test(storm_test)
