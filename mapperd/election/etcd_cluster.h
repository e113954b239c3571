// What several candidates share through etcd: the right to lead, and the committed maps.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/trust/credential.h"
#include "mapperd/store/store.h"

namespace mapperd {

enum class Term : std::uint64_t {};  // One unbroken hold of the lease: the fence of its writes.

struct Leadership {
  std::optional<Term> term;  // Set while we lead, as far as we know.
  std::string leader;        // Its name, or empty if there is none or etcd cannot say.
  absl::Status trouble;      // Why etcd cannot say, for the admin.

  friend bool operator==(const Leadership&, const Leadership&) = default;
};

struct EtcdClusterOptions {
  std::vector<std::string> members;  // "HOST:PORT".
  std::string cluster;               // Several clusters may share one etcd.
  std::string name;                  // This candidate's, for people. It need not be unique.
  std::chrono::seconds lease{3};
  StoreOptions store;
};

struct Settings;
EtcdClusterOptions EtcdClusterOptionsOf(const Settings& settings);

// Any thread may call it.
class EtcdCluster {
 public:
  // `keyring` must outlive the result, and `members` must not be empty.
  // Does not wait for etcd. New connections use the keyring's credential of that moment.
  static std::unique_ptr<EtcdCluster> Connect(EtcdClusterOptions options, const Keyring& keyring);
  virtual ~EtcdCluster() =
      default;  // Gives up the lease, so that another need not wait for its end.

  // Stands for election from now on, on a thread of its own, where `listener` hears of each change.
  // Call it once. The listener must not block: that thread also renews the lease.
  // A term is greater than all before it, and once ended it never returns.
  // A term ends for us no later than one lease after its last renewal was sent.
  virtual void Campaign(std::function<void(const Leadership&)> listener) = 0;

  // The lead belongs beside the master OpenSM. It passes to the live candidate whose claim is the
  // newest, within about half a second. With no claim, whoever leads stays. Never blocks.
  // A claim is as old as its last change from false to true, so repeating it changes nothing. The
  // old leader is fenced at once, but may hear of it up to half a second after the new one.
  virtual void Claim(bool is_beside_master) = 0;

  // The store, which must not outlive this object. Its writes are Aborted unless `term` still holds
  // the lease in etcd at that moment; with no term it only reads. Without a quorum every call is
  // Unavailable within about a second. A Commit that was Unavailable may have happened, or still
  // happen: the next one is then Aborted, and Latest() tells.
  virtual std::unique_ptr<Store> StoreFor(std::optional<Term> term) = 0;
};

}  // namespace mapperd
