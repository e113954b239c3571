// A node's credential: its key, its certificate, and the authorities that it trusts.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/fabric/cluster_ids.h"
#include "core/fabric/ids.h"
#include "core/util/printable.h"

namespace mapperd {

struct Identity {
  std::string cluster;
  Role role = Role::kAgent;
  std::string name;  // Printable. For a candidate, its host. All agents may share one name.
  Time expires_at{};
};

// Immutable. Any thread may call it.
class Credential {
 public:
  // Parses one PEM file. `name` is for error messages. Dates are not checked.
  static absl::StatusOr<std::shared_ptr<const Credential>> Parse(std::string_view name,
                                                                 std::string_view text);
  virtual ~Credential() = default;

  virtual const Identity& identity() const = 0;

  // As PEM, for a TLS library. `etcd_authorities` are the issuers for etcd's members.
  struct Tls {
    std::string key;
    std::string certificate;
    std::string authorities;
    std::string etcd_authorities;
  };
  virtual const Tls& tls() const = 0;

  // Returns the holder of the PEM `certificate`, or PermissionDenied unless the holder is a node of
  // this cluster. Expiry is checked only if `now` is given.
  virtual absl::StatusOr<Identity> CheckPeer(std::string_view certificate,
                                             std::optional<Time> now) const = 0;

  virtual const std::string& signer() const = 0;  // Our certificate, as DER.
  virtual std::string Sign(std::string_view bytes) const = 0;
  // Returns who signed `bytes`, or PermissionDenied unless a candidate of this cluster did. Dates
  // are not checked, since a map outlives its signer's certificate. The last signer is cached.
  virtual absl::StatusOr<Identity> CheckSignature(std::string_view signer, std::string_view bytes,
                                                  std::string_view signature) const = 0;
};

// The credential in one file, which an admin may replace at any time. Any thread may call it.
class Keyring {
 public:
  static absl::StatusOr<std::unique_ptr<Keyring>> Open(const std::filesystem::path& path);
  virtual ~Keyring() = default;

  virtual std::shared_ptr<const Credential> current() const = 0;
  // Reloads the file if it has been replaced, and otherwise costs one stat. If the new file cannot
  // be read, or is for another cluster or role, the old credential stays in use. Every call then
  // fails until the file is repaired.
  virtual absl::Status Refresh() = 0;
};

inline constexpr std::chrono::days kExpiryNoticePeriod{90};

std::string FormatDate(Time time);  // "2036-12-28", in UTC.

// Returns a message for the admin if `identity` has expired by `now`, or will within
// kExpiryNoticePeriod.
std::optional<std::string> ExpiryNotice(const Identity& identity, Time now);

}  // namespace mapperd
