mapperd_library(peers DEPS common_requests config rpc status)
