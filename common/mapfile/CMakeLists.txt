mapperd_library(mapfile DEPS base codec mapfile_reader routing OpenSSL::Crypto)
add_subdirectory(reader)
