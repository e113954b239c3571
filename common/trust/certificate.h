// The X.509 certificates of a cluster.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/trust/key.h"
#include "core/fabric/ids.h"

namespace mapperd {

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
