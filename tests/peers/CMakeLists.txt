mapperd_test(peers_test LABEL fabric SOURCES peers_test.cc DEPS links test_cluster)
add_dependencies(peers_test mapclient-grpc)
