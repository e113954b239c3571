mapperd_library(inventory DEPS codec config PkgConfig::ibverbs PkgConfig::nl_route)
