mapperd_library(election DEPS config store)
