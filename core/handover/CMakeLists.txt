mapperd_library(handover DEPS verify)
