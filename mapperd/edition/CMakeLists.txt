mapperd_library(mapped_file SOURCES mapped_file.cc)
target_include_directories(mapped_file SYSTEM PUBLIC ${xxhash_INCLUDE_DIRS})
mapperd_library(edition SOURCES folder.cc host_details.cc hosts_image.cc image.cc part.cc patch.cc press.cc shelf.cc
                                shelved.cc tables_image.cc
                DEPS codec host mapped_file routing OpenSSL::Crypto)
