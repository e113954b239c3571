mapperd_library(status DEPS base prometheus-cpp::pull)
