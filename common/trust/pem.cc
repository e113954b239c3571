#include "common/trust/pem.h"

#include "absl/strings/escaping.h"
#include "core/formats/lines.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::string_view kBegin = "-----BEGIN ";
constexpr std::string_view kEnd = "-----END ";

class Parser {
 public:
  absl::Status Read(const Line& line) {
    if (line.text.starts_with(kBegin)) return Begin(line);
    if (line.text.starts_with(kEnd)) {
      return begin_ ? End() : line.Error("this END line has no BEGIN line");
    }
    if (begin_) body_ += line.text;
    return absl::OkStatus();
  }

  absl::Status CheckClosed() const {
    return begin_ ? begin_->Error("this block has no END line; was the file cut short?")
                  : absl::OkStatus();
  }

  const PemFile& file() const { return file_; }

 private:
  static constexpr int kMaxBlocks = 32;

  absl::Status Begin(const Line& line) {
    if (begin_) return CheckClosed();
    if (++blocks_ > kMaxBlocks) {
      return line.Error(fmt::format("there are more than {} keys and certificates", kMaxBlocks));
    }
    const std::string_view label = line.text.substr(kBegin.size());
    is_key_ = label.starts_with(kKeyLabel);
    if (!is_key_ && !label.starts_with(kCertificateLabel)) {
      return line.Error("this is neither a certificate nor a key as mapctl writes them");
    }
    begin_ = Line{.file = line.file, .number = line.number};
    body_.clear();
    return absl::OkStatus();
  }

  absl::Status End() {
    const Line begin = *std::exchange(begin_, std::nullopt);
    std::string der;
    if (!absl::Base64Unescape(body_, &der)) return begin.Error("this block is damaged");
    if (is_key_) {
      const auto key = PrivateKey::FromDer(der);
      if (!key) return begin.Error("the key is damaged, or is not a P-256 key");
      file_.keys.push_back(*key);
      return absl::OkStatus();
    }
    const auto certificate = Certificate::FromDer(der);
    if (!certificate.ok()) return begin.Error(std::string(certificate.status().message()));
    const bool is_authority = certificate->subject().is_authority;
    if (is_authority && !certificate->IsIssuedBy(*certificate)) {
      return begin.Error("the authority's certificate is damaged");
    }
    (is_authority ? file_.authorities : file_.holders).push_back(*certificate);
    return absl::OkStatus();
  }

  PemFile file_;
  int blocks_ = 0;
  std::optional<Line> begin_;  // The BEGIN line of the open block.
  bool is_key_ = false;
  std::string body_;
};

}  // namespace

absl::StatusOr<PemFile> ParsePem(std::string_view name, std::string_view text) {
  Parser parser;
  RETURN_IF_ERROR(
      ReadLines(name, text, kMaxPemBytes, [&](const Line& line) { return parser.Read(line); }));
  RETURN_IF_ERROR(parser.CheckClosed());
  return parser.file();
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
