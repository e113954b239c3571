mapperd_test(cluster_test LABEL fabric
             SOURCES agent_test.cc cluster_test.cc outage_test.cc peer.cc round_test.cc
                     store_test.cc trust_test.cc witness.cc
             DEPS consensus edition links test_cluster test_verbs tree_wire)
