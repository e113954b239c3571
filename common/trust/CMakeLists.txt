mapperd_library(trust DEPS base formats absl::time OpenSSL::Crypto)
