mapperd_library(coordinator DEPS agent election handover_gate monitor)
