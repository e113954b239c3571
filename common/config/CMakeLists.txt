mapperd_library(config DEPS base formats tomlplusplus::tomlplusplus)
