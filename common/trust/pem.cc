#include "common/trust/pem.h"

#include "absl/strings/escaping.h"
#include "core/formats/lines.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::string_view kBegin = "-----BEGIN ";
constexpr std::string_view kEnd = "-----END ";

constexpr std::size_t kMaxBlocks = 32;

// A block whose END line has not been read yet.
struct Block {
  Line begin;  // Without its text.
  bool is_key = false;
  std::string base64;
};

absl::Status Unclosed(const Block& block) {
  return block.begin.Error("this block has no END line; was the file cut short?");
}

// `file` holds the blocks before the one that begins at `line`.
absl::StatusOr<Block> BeginBlock(const Line& line, const PemFile& file) {
  if (file.keys.size() + file.holders.size() + file.authorities.size() == kMaxBlocks) {
    return line.Error(fmt::format("there are more than {} keys and certificates", kMaxBlocks));
  }
  const std::string_view label = line.text.substr(kBegin.size());
  if (!label.starts_with(kKeyLabel) && !label.starts_with(kCertificateLabel)) {
    return line.Error("this is neither a certificate nor a key as mapctl writes them");
  }
  return Block{{line.file, line.number}, label.starts_with(kKeyLabel)};
}

absl::Status AddBlock(const Block& block, PemFile& file) {
  std::string der;
  if (!absl::Base64Unescape(block.base64, &der)) return block.begin.Error("this block is damaged");
  if (block.is_key) {
    const auto key = PrivateKey::FromDer(der);
    if (!key) return block.begin.Error("the key is damaged, or is not a P-256 key");
    file.keys.push_back(*key);
    return absl::OkStatus();
  }
  const auto certificate = Certificate::FromDer(der);
  if (!certificate.ok()) return block.begin.Error(std::string(certificate.status().message()));
  const bool is_authority = certificate->subject().is_authority;
  if (is_authority && !certificate->IsIssuedBy(*certificate)) {
    return block.begin.Error("the authority's certificate is damaged");
  }
  (is_authority ? file.authorities : file.holders).push_back(*certificate);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PemFile> ParsePem(std::string_view name, std::string_view text) {
  PemFile file;
  std::optional<Block> block;
  RETURN_IF_ERROR(ReadLines(name, text, kMaxPemBytes, [&](const Line& line) -> absl::Status {
    if (line.text.starts_with(kBegin)) {
      if (block) return Unclosed(*block);
      ASSIGN_OR_RETURN(block, BeginBlock(line, file));
    } else if (line.text.starts_with(kEnd)) {
      if (!block) return line.Error("this END line has no BEGIN line");
      return AddBlock(*std::exchange(block, std::nullopt), file);
    } else if (block) {
      block->base64 += line.text;
    }
    return absl::OkStatus();
  }));
  if (block) return Unclosed(*block);
  return file;
}

absl::StatusOr<Certificate> ParseCertificate(std::string_view text) {
  ASSIGN_OR_RETURN(const PemFile file, ParsePem("its certificate", text));
  if (file.holders.size() + file.authorities.size() != 1) {
    return absl::InvalidArgumentError("it must show one certificate");
  }
  return file.holders.empty() ? file.authorities[0] : file.holders[0];
}

std::string FormatPem(std::string_view label, std::string_view der) {
  constexpr std::size_t kBytesInLine = 48;
  std::string pem = fmt::format("{}{}-----\n", kBegin, label);
  for (std::size_t at = 0; at < der.size(); at += kBytesInLine) {
    pem += absl::Base64Escape(std::string(der.substr(at, kBytesInLine))) + '\n';
  }
  return pem + fmt::format("{}{}-----\n", kEnd, label);
}

}  // namespace mapperd
