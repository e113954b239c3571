foreach(folder base config codec mapfile requests trust rpc)
  add_subdirectory(${folder})
endforeach()

# The gRPC module and the OpenSM plug-in link single objects of these libraries, and must not take
# in the other objects' dependencies.
set_target_properties(base codec mapfile trust PROPERTIES UNITY_BUILD OFF)
