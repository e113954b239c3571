#include "common/trust/authority.h"

#include <openssl/rand.h>

#include <array>

#include "absl/strings/escaping.h"
#include "common/trust/credential.h"
#include "common/trust/openssl.h"
#include "common/trust/pem.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

constexpr std::array kKinds = {HolderKind::kAgent, HolderKind::kCandidate, HolderKind::kEtcd};

// An authority ends by being replaced, not on a day that nobody remembers (RFC 5280, 4.1.2.5).
constexpr Time kNoExpiry =
    std::chrono::sys_days(std::chrono::year(10000) / 1 / 1) - std::chrono::seconds(1);

std::vector<KeyPair> NewKeys(const std::string& cluster) {
  // TLS libraries look an issuer up by name, so old and new must differ in it.
  std::string tag(8, '\0');
  openssl::Must(RAND_bytes(openssl::Room(tag), tag.size()));
  const std::string name = "authority " + absl::BytesToHexString(tag);
  std::vector<KeyPair> pairs;
  for (const HolderKind kind : kKinds) {
    const PrivateKey key = PrivateKey::Generate();
    pairs.push_back(
        {key, Certificate::Issue({cluster, kind, true, name, kNoExpiry}, key, nullptr)});
  }
  return pairs;
}

// A file holds the authorities that sign, then any others, each set in the order of kKinds. Those
// that are going have lost their keys.
bool IsWhole(const PemFile& file) {
  const std::size_t count = file.authorities.size();
  if (!file.holders.empty() || (count != kKinds.size() && count != 2 * kKinds.size()) ||
      (file.keys.size() != kKinds.size() && file.keys.size() != count)) {
    return false;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Subject& subject = file.authorities[i].subject();
    if (subject.kind != kKinds[i % kKinds.size()] ||
        subject.cluster != file.authorities[0].subject().cluster ||
        (i < file.keys.size() && !file.authorities[i].IsFor(file.keys[i]))) {
      return false;
    }
  }
  return true;
}

}  // namespace

Authority Authority::Create(const std::string& cluster) {
  Authority authority;
  authority.signing_ = NewKeys(cluster);
  return authority;
}

absl::StatusOr<Authority> Authority::Parse(std::string_view name, std::string_view text) {
  const auto file = ParsePem(name, text);
  if (!file.ok()) return file.status();
  if (!IsWhole(*file)) {
    return absl::InvalidArgumentError(fmt::format(
        "{} does not hold an authority's keys and certificates, as `mapctl init` wrote them",
        Printable(name)));
  }
  Authority authority;
  for (std::size_t i = 0; i < file->authorities.size(); ++i) {
    if (i >= file->keys.size()) {
      authority.going_.push_back(file->authorities[i]);
    } else {
      (i < kKinds.size() ? authority.signing_ : authority.coming_)
          .push_back({file->keys[i], file->authorities[i]});
    }
  }
  return authority;
}

std::string Authority::Pem() const {
  std::string pem = fmt::format(
      "# The authority of the mapperd cluster {}. It belongs on no node: keep it safe.\n",
      cluster());
  for (const auto* pairs : {&signing_, &coming_}) {
    for (const KeyPair& pair : *pairs) pem += pair.key.Pem() + pair.certificate.Pem();
  }
  for (const Certificate& certificate : going_) pem += certificate.Pem();
  return pem;
}

Authority::Stage Authority::stage() const {
  if (!coming_.empty()) return Stage::kTrustBoth;
  return going_.empty() ? Stage::kSettled : Stage::kSwitched;
}

Authority Authority::AtNextStage() const {
  Authority next;
  next.signing_ = stage() == Stage::kTrustBoth ? coming_ : signing_;
  if (stage() == Stage::kSettled) next.coming_ = NewKeys(cluster());
  if (stage() == Stage::kTrustBoth) {
    for (const KeyPair& pair : signing_) next.going_.push_back(pair.certificate);
  }
  return next;
}

std::string Authority::Issue(Role role, const std::string& name, Time expires_at) const {
  const HolderKind kind = role == Role::kCandidate ? HolderKind::kCandidate : HolderKind::kAgent;
  const KeyPair pair = Certify(kind, name, expires_at);
  const Subject& subject = pair.certificate.subject();
  // The key comes last, so a file that is cut short anywhere is refused.
  std::string pem = fmt::format("# A mapperd credential: cluster {}, role {}, name {}, until {}.\n",
                                cluster(), KindName(kind), subject.name, FormatDate(expires_at));
  pem += pair.certificate.Pem();
  for (const HolderKind trusted : kKinds) pem += Trusted(trusted);
  return pem + pair.key.Pem();
}

EtcdCredential Authority::IssueForEtcd(const std::string& host, Time expires_at) const {
  const KeyPair pair = Certify(HolderKind::kEtcd, host, expires_at);
  return {.key = pair.key.Pem(),
          .certificate = pair.certificate.Pem(),
          .client_authorities = Trusted(HolderKind::kCandidate) + Trusted(HolderKind::kEtcd),
          .peer_authorities = Trusted(HolderKind::kEtcd)};
}

KeyPair Authority::Certify(HolderKind kind, const std::string& name, Time expires_at) const {
  const PrivateKey key = PrivateKey::Generate();
  const KeyPair& issuer = signing_[static_cast<int>(kind)];
  return {key, Certificate::Issue({cluster(), kind, false, name, expires_at}, key, &issuer)};
}

std::string Authority::Trusted(HolderKind kind) const {
  const int index = static_cast<int>(kind);
  return signing_[index].certificate.Pem() +
         (coming_.empty() ? "" : coming_[index].certificate.Pem()) +
         (going_.empty() ? "" : going_[index].Pem());
}

}  // namespace mapperd
