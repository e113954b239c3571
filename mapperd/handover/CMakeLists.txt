mapperd_library(handover_gate DEPS handover monitor)
