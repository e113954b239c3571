mapperd_library(coordinator DEPS agent election monitor)
