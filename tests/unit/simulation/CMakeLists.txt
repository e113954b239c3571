mapperd_test(simulation_test LABEL unit DEPS commit)
mapperd_optimize_test(simulation_test)
