mapperd_test(handover_fabric_test LABEL fabric DEPS sim)
