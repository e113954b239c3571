mapperd_test(discovery_unit_test LABEL unit DEPS commit discovery monitor sim)
