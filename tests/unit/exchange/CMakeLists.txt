mapperd_test(exchange_test LABEL unit SOURCES directory_test.cc node_test.cc
             DEPS daemon_request dispatcher keeper test_files)
