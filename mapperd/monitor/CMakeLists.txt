mapperd_library(monitor DEPS discovery installer)
