mapperd_library(tree DEPS fabric)
