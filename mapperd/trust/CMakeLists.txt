mapperd_library(trust SOURCES authority.cc certificate.cc credential.cc key.cc keyring.cc pem.cc
                              peer_authority.cc
                DEPS fabric_text host absl::time OpenSSL::Crypto)
