# It runs inside ibsim for every packet, and depends on no other library.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(sim_model STATIC ${sources})
target_compile_options(sim_model PRIVATE -O2)
