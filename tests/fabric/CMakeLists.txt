mapperd_test(discovery_test LABEL fabric SOURCES discovery_test.cc DEPS sim)
add_dependencies(discovery_test mapperd-probe)

mapperd_test(site_test LABEL fabric
             SOURCES admin_test.cc daemon_test.cc faults_test.cc opensm_test.cc own_routes_test.cc
                     paths_test.cc store_test.cc tables_test.cc
             DEPS mapclient sim)

mapperd_test(multicast_test LABEL fabric SOURCES multicast_test.cc DEPS sim)

add_subdirectory(etcd)
add_subdirectory(ibacm)
add_subdirectory(model)
add_subdirectory(doctor)
add_subdirectory(observe)
add_subdirectory(probing)
add_subdirectory(plugin)
add_subdirectory(handover)

mapperd_test(demo_test LABEL fabric SOURCES demo_test.cc DEPS sim)
add_dependencies(demo_test mapperd-demo)
