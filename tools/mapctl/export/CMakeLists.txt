mapperd_library(export_formats SOURCES graphviz.cc placement.cc slurm.cc DEPS formats routing)

target_sources(mapctl PRIVATE command.cc)
target_link_libraries(mapctl PRIVATE export_formats)
