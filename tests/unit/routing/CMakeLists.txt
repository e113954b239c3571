mapperd_test(routing_test LABEL unit DEPS commit sim)
