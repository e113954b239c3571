#include "common/trust/credential.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "absl/time/time.h"
#include "common/base/files.h"
#include "common/base/mutex.h"
#include "common/trust/pem.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

std::string Describe(const Identity& identity) {
  if (identity.role == Role::kAgent) return "the agents' credential";
  return fmt::format("the credential of candidate {}", identity.name);
}

absl::Status Denied(const absl::Status& why) { return absl::PermissionDeniedError(why.message()); }

// Returns the node that holds `certificate`, if one of `authorities` issued the certificate. All of
// `authorities` must belong to `cluster`.
absl::StatusOr<Identity> Identify(const Certificate& certificate, const std::string& cluster,
                                  const std::vector<Certificate>& authorities) {
  const Subject& subject = certificate.subject();
  if (subject.cluster != cluster) {
    return absl::PermissionDeniedError(
        fmt::format("the certificate is of cluster {}, not of {}", subject.cluster, cluster));
  }
  if (subject.is_authority || subject.kind == HolderKind::kEtcd) {
    return absl::PermissionDeniedError(
        fmt::format("the certificate is {}, not a node's",
                    subject.is_authority ? "an authority's" : "an etcd member's"));
  }
  if (std::ranges::none_of(authorities, [&](auto& one) { return certificate.IsIssuedBy(one); })) {
    return absl::PermissionDeniedError(
        fmt::format("the certificate is from an unknown authority: that of another cluster named "
                    "{}, or one that has been replaced",
                    cluster));
  }
  return Identity{.cluster = subject.cluster,
                  .role = subject.kind == HolderKind::kCandidate ? Role::kCandidate : Role::kAgent,
                  .name = subject.name,
                  .expires_at = subject.expires_at};
}

// Returns why `file` is not a complete credential, or nullopt if it is one.
std::optional<std::string> WhyNotCredential(const PemFile& file) {
  if (file.holders.empty() && !file.keys.empty() && !file.authorities.empty()) {
    return "it holds no node's certificate; an authority's file must stay off the nodes";
  }
  if (file.keys.size() != 1 || file.holders.size() != 1) {
    return fmt::format("it must hold one key and one node's certificate, and has {} and {}",
                       file.keys.size(), file.holders.size());
  }
  const Subject& ours = file.holders[0].subject();
  if (!file.holders[0].IsFor(file.keys[0])) return "the key does not belong to the certificate";
  for (const Certificate& authority : file.authorities) {
    if (authority.subject().cluster != ours.cluster) return "it mixes two clusters";
  }
  for (const HolderKind kind : {HolderKind::kAgent, HolderKind::kCandidate, HolderKind::kEtcd}) {
    const auto is_it = [&](const Certificate& one) { return one.subject().kind == kind; };
    if (std::ranges::none_of(file.authorities, is_it)) {
      return fmt::format("the {} authority is missing; was the file cut short?", KindName(kind));
    }
  }
  return std::nullopt;
}

class PemCredential final : public Credential {
 public:
  PemCredential(PemFile file, Identity identity)
      : file_(std::move(file)), identity_(std::move(identity)) {
    tls_ = {.key = file_.keys[0].Pem(), .certificate = file_.holders[0].Pem()};
    for (const Certificate& authority : file_.authorities) {
      const bool is_for_etcd = authority.subject().kind == HolderKind::kEtcd;
      (is_for_etcd ? tls_.etcd_authorities : tls_.authorities) += authority.Pem();
    }
  }

  const Identity& identity() const override { return identity_; }
  const Tls& tls() const override { return tls_; }
  const std::string& signer() const override { return file_.holders[0].der(); }
  std::string Sign(std::string_view bytes) const override { return file_.keys[0].Sign(bytes); }

  absl::StatusOr<Identity> CheckPeer(std::string_view certificate,
                                     std::optional<Time> now) const override {
    const auto shown = ParseCertificate(certificate);
    if (!shown.ok()) return Denied(shown.status());
    auto peer = Identify(*shown, identity_.cluster, file_.authorities);
    if (peer.ok() && now && *now > peer->expires_at) {
      return absl::PermissionDeniedError(*ExpiryNotice(*peer, *now));
    }
    return peer;
  }

  absl::StatusOr<Identity> CheckSignature(std::string_view signer, std::string_view bytes,
                                          std::string_view signature) const override {
    ASSIGN_OR_RETURN(const Signer known, FindSigner(signer));
    if (!known.certificate.HasSigned(bytes, signature)) {
      return absl::PermissionDeniedError(
          fmt::format("the signature is not that of candidate {}", known.identity.name));
    }
    return known.identity;
  }

 private:
  struct Signer {
    Certificate certificate;
    Identity identity;
  };

  absl::StatusOr<Signer> FindSigner(std::string_view der) const {
    const MutexLock lock(mutex_);
    if (last_signer_ && last_signer_->certificate.der() == der) return *last_signer_;
    const auto certificate = Certificate::FromDer(der);
    if (!certificate.ok()) return Denied(certificate.status());
    ASSIGN_OR_RETURN(const Identity who,
                     Identify(*certificate, identity_.cluster, file_.authorities));
    if (who.role != Role::kCandidate) {
      return absl::PermissionDeniedError("the signer is an agent, and only a candidate may sign");
    }
    return last_signer_.emplace(Signer{*certificate, who});
  }

  const PemFile file_;
  const Identity identity_;
  Tls tls_;
  mutable Mutex mutex_;
  mutable std::optional<Signer> last_signer_ ABSL_GUARDED_BY(mutex_);
};

// Returns why a running daemon cannot switch from `old` to `next`, or nullopt if it can.
std::optional<std::string> WhyIncompatible(const Credential& old, const Credential& next) {
  const Identity& was = old.identity();
  const Identity& is = next.identity();
  if (is.cluster != was.cluster) {
    return fmt::format("is of cluster {}, not of {}", is.cluster, was.cluster);
  }
  if (is.role != was.role) return "is for another role";
  // It is enough that one of the two credentials accepts the other. A node may therefore skip one
  // of the three stages of an authority's rotation.
  if (!old.CheckPeer(next.tls().certificate, std::nullopt).ok() &&
      !next.CheckPeer(old.tls().certificate, std::nullopt).ok()) {
    return "shares no authority with the credential in use";
  }
  return std::nullopt;
}

// Reloads the credential when its file is replaced.
class FileKeyring final : public Keyring {
 public:
  explicit FileKeyring(std::filesystem::path path) : path_(std::move(path)) {}

  std::shared_ptr<const Credential> current() const override {
    const MutexLock lock(current_mutex_);
    return current_;
  }

  absl::Status Refresh() override {
    const MutexLock lock(refresh_mutex_);
    struct stat about{};
    if (stat(path_.c_str(), &about) != 0) return FileError("read", path_);
    const Stamp stamp = {static_cast<std::int64_t>(about.st_ino), about.st_size,
                         about.st_ctim.tv_sec, about.st_ctim.tv_nsec};
    if (stamp == stamp_) return load_status_;
    // A failure to read may be temporary, so it is not cached.
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path_, kMaxPemBytes));
    stamp_ = stamp;
    return load_status_ = Load(text);
  }

 private:
  using Stamp = std::array<std::int64_t, 4>;

  absl::Status Load(std::string_view text) {
    ASSIGN_OR_RETURN(const auto next, Credential::Parse(path_.string(), text));
    const auto old = current();
    if (const auto why = old ? WhyIncompatible(*old, *next) : std::nullopt) {
      return absl::FailedPreconditionError(
          fmt::format("{} {}; if that is meant, restart mapperd", path_.string(), *why));
    }
    const MutexLock lock(current_mutex_);
    current_ = next;
    return absl::OkStatus();
  }

  const std::filesystem::path path_;
  // Held while the file is read. current() does not take it, and so never waits for the disk.
  Mutex refresh_mutex_ ABSL_ACQUIRED_BEFORE(current_mutex_);
  std::optional<Stamp> stamp_ ABSL_GUARDED_BY(refresh_mutex_);  // Of the file that was last read.
  absl::Status load_status_ ABSL_GUARDED_BY(refresh_mutex_);
  mutable Mutex current_mutex_;
  std::shared_ptr<const Credential> current_ ABSL_GUARDED_BY(current_mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Credential>> Credential::Parse(std::string_view name,
                                                                    std::string_view text) {
  ASSIGN_OR_RETURN(PemFile file, ParsePem(name, text));
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        fmt::format("{} is not a credential: {}", Printable(name), why));
  };
  if (const auto why = WhyNotCredential(file)) return refuse(*why);
  const Certificate& ours = file.holders[0];
  auto identity = Identify(ours, ours.subject().cluster, file.authorities);
  if (!identity.ok()) return refuse(std::string(identity.status().message()));
  return std::make_shared<PemCredential>(std::move(file), *std::move(identity));
}

std::string FormatDate(Time time) {
  const absl::Time moment = absl::FromUnixMillis(time.time_since_epoch().count());
  return absl::FormatTime("%Y-%m-%d", moment, absl::UTCTimeZone());
}

std::optional<std::string> ExpiryNotice(const Identity& identity, Time now) {
  if (identity.expires_at - now > kExpiryNoticePeriod) return std::nullopt;
  return fmt::format("{} {} on {}; `mapctl renew` issues a new one", Describe(identity),
                     now > identity.expires_at ? "expired" : "expires",
                     FormatDate(identity.expires_at));
}

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(const std::filesystem::path& path) {
  auto keyring = std::make_unique<FileKeyring>(path);
  RETURN_IF_ERROR(keyring->Refresh());
  return keyring;
}

}  // namespace mapperd
