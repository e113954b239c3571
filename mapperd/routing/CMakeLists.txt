mapperd_library(routing SOURCES choices.cc fitting.cc graph.cc mender.cc merit.cc order.cc ranks.cc
                                repair.cc router.cc spread.cc tree.cc waves.cc
                DEPS fabric)
