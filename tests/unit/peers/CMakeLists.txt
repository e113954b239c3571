mapperd_test(peers_unit_test LABEL unit SOURCES envoy_test.cc hosts_test.cc reach_test.cc trust_test.cc
             DEPS edition envoy peer_answers reach reception test_credentials test_files test_maps)
