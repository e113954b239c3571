mapperd_library(formats DEPS fabric)
