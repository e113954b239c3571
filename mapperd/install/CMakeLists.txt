mapperd_library(installer DEPS commit opensm_protocol status)
