mapperd_library(simulation SOURCES candidate.cc chaos.cc cluster.cc daemon.cc etcd.cc network.cc switches.cc
                DEPS agreement routing verify)
mapperd_test(agreement_test LABEL unit
             SOURCES chaos_test.cc relay_test.cc round_test.cc scale_test.cc
             DEPS simulation)
