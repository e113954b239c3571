mapperd_library(routing DEPS fabric)
