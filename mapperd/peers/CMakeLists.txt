mapperd_library(envoy SOURCES consul.cc envoy.cc trusted.cc DEPS trust)
mapperd_library(embassy SOURCES embassy.cc DEPS board envoy)
mapperd_library(peer_answers SOURCES answers.cc DEPS host_table mapclient settings)
