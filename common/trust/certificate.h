// The P-256 keys and X.509 certificates of a cluster, and the signatures made with those keys.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/fabric/ids.h"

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
  // certificate, and Certificate::HasSigned() rejects signatures from those.
  std::string Sign(std::string_view bytes) const;
  EVP_PKEY* get() const { return key_.get(); }

 private:
  explicit PrivateKey(EVP_PKEY* owned);

  std::shared_ptr<EVP_PKEY> key_;
};

// Each kind has its own authority. A program that knows nothing of roles, such as etcd, can then be
// made to trust one kind and not another.
enum class HolderKind : std::uint8_t { kAgent, kCandidate, kEtcd };

std::string_view KindName(HolderKind kind);

struct Subject {
  std::string cluster;
  HolderKind kind = HolderKind::kAgent;
  bool is_authority = false;
  std::string name;  // For an etcd member, the host name or IP address that clients dial.
  Time expires_at{};
};

struct KeyPair;

// Immutable, and cheap to copy. Any thread may call it.
class Certificate {
 public:
  // Valid from 1970, since clocks may be wrong. With no `issuer`, it is signed by `key` itself.
  static Certificate Issue(const Subject& subject, const PrivateKey& key, const KeyPair* issuer);
  // Refuses a certificate that is not in mapperd's format. Does not check who signed it.
  static absl::StatusOr<Certificate> FromDer(std::string_view der);

  const Subject& subject() const { return subject_; }  // Its strings are printable.
  const std::string& der() const { return der_; }
  std::string Pem() const;

  bool IsFor(const PrivateKey& key) const;
  // Whether `authority` is an authority of this certificate's cluster and kind, and has signed this
  // certificate. Dates are not checked.
  bool IsIssuedBy(const Certificate& authority) const;
  bool HasSigned(std::string_view bytes, std::string_view signature) const;

 private:
  Certificate() = default;

  std::shared_ptr<X509> x509_;
  std::string der_;
  Subject subject_;
};

struct KeyPair {
  PrivateKey key;
  Certificate certificate;
};

}  // namespace mapperd
