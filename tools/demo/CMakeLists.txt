add_executable(mapperd-demo main.cc scenario.cc supervise.cc targets.cc)
target_link_libraries(mapperd-demo PRIVATE sim)
mapperd_use_precompiled(mapperd-demo)
add_dependencies(mapperd-demo site_programs)
