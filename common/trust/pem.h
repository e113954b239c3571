// Reads and writes PEM files of keys and certificates.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/trust/certificate.h"

namespace mapperd {

inline constexpr std::size_t kMaxPemBytes = 1 << 20;
inline constexpr std::string_view kKeyLabel = "PRIVATE KEY";
inline constexpr std::string_view kCertificateLabel = "CERTIFICATE";

struct PemFile {
  std::vector<PrivateKey> keys;
  std::vector<Certificate> holders;      // The certificates of nodes and etcd members.
  std::vector<Certificate> authorities;  // Each has a valid self-signature.
};

// Keeps the order of the file, and skips text between blocks. A damaged block is an error,
// although OpenSSL's reader might skip it. No error message quotes the file, which holds secrets.
absl::StatusOr<PemFile> ParsePem(std::string_view name, std::string_view text);

// Parses a text that must hold exactly one certificate. With several, the result might not be the
// certificate that TLS verified.
absl::StatusOr<Certificate> ParseCertificate(std::string_view text);

std::string FormatPem(std::string_view label, std::string_view der);

}  // namespace mapperd
