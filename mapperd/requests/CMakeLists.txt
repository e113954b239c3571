mapperd_library(requests DEPS agent peers)
