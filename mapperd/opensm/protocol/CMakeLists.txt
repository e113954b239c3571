mapperd_library(opensm_protocol DEPS base codec opensm_proto)
