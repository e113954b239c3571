// A client of etcd's v3 API over mutual TLS, which fails over from a dead or slow member. The types
// follow etcd's own messages, so etcd's documentation applies to them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "common/trust/credential.h"

namespace mapperd::etcd {

using Revision = std::int64_t;  // Counts the writes to the whole of etcd.
enum class LeaseId : std::int64_t {};

struct KeyValue {
  std::string key;
  std::string value;
  Revision mod_revision = 0;  // When the key was last written, or 0 if the key is absent.
  LeaseId lease{};
};

// The keys from `key` up to but not including `end`. With an empty `end`, `key` alone.
struct Range {
  std::string key;
  std::string end;
};
Range PrefixRange(const std::string& prefix);  // `prefix` must end with a slash.

struct Get {
  Range range;
  std::int64_t limit = 0;  // 0 for no limit.
};
struct Put {
  std::string key;
  std::string value;
  LeaseId lease{};
};
struct Delete {
  Range range;
};
using RequestOp = std::variant<Get, Put, Delete>;

struct ModRevisionIs {
  std::string key;
  Revision revision = 0;
};
// No key in the range was written after `revision`. Deletions go unnoticed.
struct UnchangedSince {
  Range range;
  Revision revision = 0;
};
struct ValueIs {
  std::string key;
  std::string value;
};
using Compare = std::variant<ModRevisionIs, UnchangedSince, ValueIs>;

// Runs `success` if every comparison holds, and otherwise `failure`, as one atomic step.
struct TxnRequest {
  std::vector<Compare> compare;
  std::vector<RequestOp> success;
  std::vector<RequestOp> failure;
  // An estimate of the response's size, so that a member with much to send is not taken for slow.
  std::size_t response_bytes = 0;
};

struct TxnResponse {
  bool succeeded = false;  // Whether every comparison held.
  Revision revision = 0;
  std::vector<std::vector<KeyValue>> responses;  // For each operation that ran, sorted by key.

  // The first key that the operation found, or an empty KeyValue if it found none.
  KeyValue First(std::size_t operation) const {
    return responses[operation].empty() ? KeyValue() : responses[operation].front();
  }
};

// Requests are hedged. Each goes to the member that last answered, and also to the other members if
// that member is slow. A request may therefore run more than once, even long after the call has
// returned, and the response may be that of a duplicate. Every write needs comparisons that make a
// duplicate harmless.
//
// Any thread may call it. A call takes at most about a second, and also ends by `deadline`.
//   Unavailable        no member answered, or none has a quorum
//   ResourceExhausted  etcd is full, though the write that filled it may have been applied
class Client {
 public:
  using TlsSource = std::function<std::shared_ptr<const Credential::Tls>()>;

  // Does not wait for etcd. The client reconnects whenever `tls` returns a different object, or
  // `keyring` has a new credential. `keyring` must outlive the client.
  static std::unique_ptr<Client> Connect(std::vector<std::string> members, TlsSource tls);
  static std::unique_ptr<Client> Connect(std::vector<std::string> members, const Keyring& keyring);
  virtual ~Client() = default;

  virtual absl::StatusOr<TxnResponse> Txn(const TxnRequest& request,
                                          Clock::time_point deadline = kNever) = 0;
  // Drops the values that had been replaced or deleted by `revision`, whoever wrote them.
  virtual absl::Status Compact(Revision revision) = 0;

  virtual absl::StatusOr<LeaseId> LeaseGrant(std::chrono::seconds ttl) = 0;
  // Renews the lease. Returns false if the lease has expired.
  virtual absl::StatusOr<bool> LeaseKeepAlive(LeaseId lease, Clock::time_point deadline) = 0;
  virtual absl::Status LeaseRevoke(LeaseId lease) = 0;
};

}  // namespace mapperd::etcd
