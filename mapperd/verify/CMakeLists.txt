mapperd_library(verify SOURCES balance.cc trace.cc wiring.cc DEPS fabric)
