# Part of libmapclient, so it links nothing but the C++ runtime.
mapperd_library(mapfile_reader)
target_include_directories(mapfile_reader SYSTEM PUBLIC ${xxhash_INCLUDE_DIRS})
