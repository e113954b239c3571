add_subdirectory(model)
add_subdirectory(programs)

find_library(MAPPERD_SHIM umad2sim PATH_SUFFIXES umad2sim)
mapperd_library(sim DEPS commit config mapclient rpc)
target_compile_definitions(sim PRIVATE MAPPERD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           MAPPERD_BUILD_DIR="${PROJECT_BINARY_DIR}" MAPPERD_SHIM="${MAPPERD_SHIM}")
target_compile_options(sim PRIVATE -O1)

# The programs that a simulated site runs. Whatever starts a site depends on this target.
add_custom_target(site_programs DEPENDS mapctl mapperd mapperd-opensm sim_programs)
