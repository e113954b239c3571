mapperd_library(agreement SOURCES brood.cc relay.cc round.cc stock.cc uplink.cc DEPS fabric)
