mapperd_library(peers DEPS host_table mapclient requests)
