// Files of keys and certificates.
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
  std::vector<Certificate> holders;
  std::vector<Certificate> authorities;  // Each bears its own signature.
};

// Keeps the order of the file, and skips text between blocks. A damaged block is an error, where
// OpenSSL's reader might skip it. No error quotes the file.
absl::StatusOr<PemFile> ParsePem(std::string_view name, std::string_view text);

// The certificate of a text that holds one and nothing else, so that it is the one that TLS saw.
absl::StatusOr<Certificate> ParseCertificate(std::string_view text);

std::string FormatPem(std::string_view label, std::string_view der);

}  // namespace mapperd
