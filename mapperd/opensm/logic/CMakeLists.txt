mapperd_library(opensm_logic DEPS opensm_protocol routing verify)
