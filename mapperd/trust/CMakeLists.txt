mapperd_library(trust SOURCES authority.cc certificate.cc credential.cc key.cc keyring.cc pem.cc
                DEPS fabric_text host absl::time OpenSSL::Crypto)
