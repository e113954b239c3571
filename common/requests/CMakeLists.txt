# Part of libmapclient, so it links nothing but the C++ runtime.
mapperd_library(common_requests DEPS mapfile_reader)
