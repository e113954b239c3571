mapperd_test(install_test LABEL unit THREADED DEPS installer sim)
