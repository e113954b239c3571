# The gRPC module. It holds a private copy of gRPC's C core, whose symbols have no version, and uses
# no protobuf. Abseil can be shared, since each of its releases has a namespace of its own.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
foreach(library grpc upb address_sorting gpr)
  find_library(ARCHIVE_${library} lib${library}.a REQUIRED)
  list(APPEND grpc_archives ${ARCHIVE_${library}})
endforeach()

mapperd_library(map_assembler SOURCES assembler.cc DEPS mapfile)
target_include_directories(map_assembler PUBLIC ../include)
target_include_directories(map_assembler SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

add_library(mapclient-grpc MODULE call.cc follower.cc grpc_isolation.cc)
# The order matters. gRPC refers to members of std::string that our objects happen to instantiate
# too. If our archives were searched for those, the linker would take in arbitrary objects, and with
# them protobuf or spdlog. So every archive that the module needs comes before gRPC's, and stdc++
# supplies the rest before CMake appends the archives' own dependencies.
# gRPC::grpc is listed only for its dependencies. --as-needed drops libgrpc.so and protobuf.
target_link_libraries(mapclient-grpc PRIVATE map_assembler mapfile mapfile_reader trust base formats
                                             fabric util ${grpc_archives} stdc++ gRPC::grpc)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/module.map)
target_link_options(mapclient-grpc PRIVATE
                    LINKER:--version-script=${version_script},--gc-sections,-z,defs,-z,nodelete
                    LINKER:--wrap=connect,--wrap=secure_getenv)
set_target_properties(mapclient-grpc PROPERTIES LINK_DEPENDS ${version_script})
install(TARGETS mapclient-grpc LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT libmapclient-grpc)
