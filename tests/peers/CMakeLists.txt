mapperd_test(peers_test LABEL fabric SOURCES peers_test.cc DEPS rpc sim)
add_dependencies(peers_test mapclient-grpc)
