mapperd_library(api DEPS coordinator requests)
