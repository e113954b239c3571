// P-256 keys, and the signatures that mapperd makes with them.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace mapperd {

inline constexpr std::size_t kSignatureBytes = 64;

// A private key. Immutable, and cheap to copy.
class PrivateKey {
 public:
  static PrivateKey Generate();
  // Returns nullopt unless `der` is a valid P-256 key.
  static std::optional<PrivateKey> FromDer(std::string_view der);

  std::string Pem() const;
  // Signatures are domain-separated. One made here is not valid in a TLS handshake or on a
  // certificate, and IsSignedBy() rejects signatures from those.
  std::string Sign(std::string_view bytes) const;
  EVP_PKEY* get() const { return key_.get(); }

 private:
  explicit PrivateKey(EVP_PKEY* owned);

  std::shared_ptr<EVP_PKEY> key_;
};

bool IsSignedBy(EVP_PKEY* public_key, std::string_view bytes, std::string_view signature);

}  // namespace mapperd
