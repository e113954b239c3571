// A node's credential: its key, its certificate, and the authorities that it believes.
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
  std::string name;  // Printable. A candidate's host; all agents may share one.
  Time expires_at{};
};

// Immutable. Any thread may call it.
class Credential {
 public:
  // Reads one PEM file. `name` is for messages. The local clock plays no part.
  static absl::StatusOr<std::shared_ptr<const Credential>> Parse(std::string_view name,
                                                                 std::string_view text);
  virtual ~Credential() = default;

  virtual const Identity& identity() const = 0;

  // As PEM, for a TLS library. `etcd_authorities` are those that vouch for etcd's members.
  struct Tls {
    std::string key;
    std::string certificate;
    std::string authorities;
    std::string etcd_authorities;
  };
  virtual const Tls& tls() const = 0;

  // Who holds the PEM `certificate`, if it is of this cluster. With no `now`, its dates are not
  // looked at.
  virtual absl::StatusOr<Identity> CheckPeer(std::string_view certificate,
                                             std::optional<Time> now) const = 0;

  virtual const std::string& signer() const = 0;  // Our certificate, as DER.
  virtual std::string Sign(std::string_view bytes) const = 0;
  // Who signed. PermissionDenied unless it is a candidate of this cluster. Dates are not looked at,
  // since a map outlives the certificate of its signer. Cheap for the same signer again.
  virtual absl::StatusOr<Identity> CheckSignature(std::string_view signer, std::string_view bytes,
                                                  std::string_view signature) const = 0;
};

// The credential in one file, which an admin may replace at any time. Any thread may call it.
class Keyring {
 public:
  static absl::StatusOr<std::unique_ptr<Keyring>> Open(const std::filesystem::path& path);
  virtual ~Keyring() = default;

  virtual std::shared_ptr<const Credential> current() const = 0;
  // Takes up a replaced file, at the cost of one stat if there is none. One that cannot be read, or
  // is of another cluster or role, leaves the old credential in force, and is an error until
  // mended.
  virtual absl::Status Refresh() = 0;
};

inline constexpr std::chrono::days kExpiryNoticePeriod{90};

std::string FormatDate(Time time);  // "2036-12-28", in UTC.

// What to tell the admin if `identity` has expired by `now`, or will within the notice period.
std::optional<std::string> ExpiryNotice(const Identity& identity, Time now);

}  // namespace mapperd
