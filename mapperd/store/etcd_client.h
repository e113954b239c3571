// Calls to an etcd cluster over mutual TLS, which pass over a member that is dead or slow.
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

using Revision = std::int64_t;  // etcd's count of writes. An absent key was written at 0.
enum class LeaseId : std::int64_t {};

struct Entry {
  std::string key;
  std::string value;
  Revision written_at = 0;
  LeaseId lease{};
};

// `key` alone, or the keys from there up to `end`, which is left out.
struct Range {
  std::string key;
  std::string end;
};
Range Under(const std::string& prefix);  // `prefix` ends with a slash.

struct Get {
  Range range;
  std::int64_t limit = 0;  // Zero for all.
};
struct Put {
  std::string key;
  std::string value;
  LeaseId lease{};
};
struct Delete {
  Range range;
};
using Operation = std::variant<Get, Put, Delete>;

struct WrittenAt {
  std::string key;
  Revision revision = 0;
};
struct UnchangedSince {  // But for deletions.
  Range range;
  Revision revision = 0;
};
struct HasValue {
  std::string key;
  std::string value;
};
using Condition = std::variant<WrittenAt, UnchangedSince, HasValue>;

struct Transaction {
  std::vector<Condition> conditions;
  std::vector<Operation> then;
  std::vector<Operation> otherwise;
  std::size_t answer_bytes = 0;  // A guess, so that a member with much to send is not thought slow.
};

struct Outcome {
  bool held = false;  // Whether the conditions did.
  Revision revision = 0;
  std::vector<std::vector<Entry>> found;  // For each operation that ran, by key.

  // What that operation found first, or an entry written at 0.
  Entry First(std::size_t operation) const {
    return found[operation].empty() ? Entry() : found[operation].front();
  }
};

// A request goes to the member that last answered, and to the others too if that one is slow. So it
// may be carried out more than once, even long after the call has returned, and the answer may be
// that of a repeat: every write needs conditions that make this harmless.
//
// Any thread may call it. A call takes about a second at most, and ends by `deadline`.
//   Unavailable        no member answered, or none has a quorum
//   ResourceExhausted  etcd is full; even so, the write that filled it may have been carried out
class Client {
 public:
  using TlsSource = std::function<std::shared_ptr<const Credential::Tls>()>;

  // Does not wait for etcd. It connects anew whenever `tls` gives another object.
  static std::unique_ptr<Client> Connect(std::vector<std::string> members, TlsSource tls);
  static std::unique_ptr<Client> Connect(std::vector<std::string> members, const Keyring& keyring);
  virtual ~Client() = default;

  virtual absl::StatusOr<Outcome> Run(const Transaction& transaction,
                                      Clock::time_point deadline = kNever) = 0;
  // Drops the values that had been replaced or deleted by `revision`, whoever wrote them.
  virtual absl::Status Compact(Revision revision) = 0;

  virtual absl::StatusOr<LeaseId> Grant(std::chrono::seconds length) = 0;
  // False if the lease has ended.
  virtual absl::StatusOr<bool> Renew(LeaseId lease, Clock::time_point deadline) = 0;
  virtual absl::Status Revoke(LeaseId lease) = 0;
};

}  // namespace mapperd::etcd
