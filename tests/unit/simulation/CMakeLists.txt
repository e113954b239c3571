mapperd_test(simulation_test LABEL unit DEPS commit)
