mapperd_test(inventory_test LABEL unit DEPS mapperd-fake-verbs inventory test_support)
