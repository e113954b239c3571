mapperd_library(agent DEPS config files_proto inventory mapfile rpc status tree tree_proto)
target_compile_definitions(agent PRIVATE MAPPERD_VERSION="${PROJECT_VERSION}")
