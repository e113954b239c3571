mapperd_test(inventory_test LABEL unit DEPS mapperd-fake-verbs inventory test_support)
# The fake precedes the code that calls it, so --as-needed would drop it for the real libibverbs.
target_link_options(inventory_test PRIVATE LINKER:--no-as-needed)
