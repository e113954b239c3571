mapperd_library(verify DEPS fabric)
