add_executable(mapperd-demo cast.cc main.cc supervise.cc tour.cc)
target_link_libraries(mapperd-demo PRIVATE sim)
mapperd_use_precompiled(mapperd-demo)
add_dependencies(mapperd-demo site_programs)
