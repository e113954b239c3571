// The Store that several candidates share, in etcd.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "mapperd/store/etcd_keys.h"

namespace mapperd {

// One unbroken period of leadership, and the fencing token of the writes in that period. Its value
// is the revision at which the leader's key was written.
enum class Term : std::uint64_t {};

namespace etcd {

// Returns a store that must not outlive `client`. Its writes are Aborted unless `term` is still the
// current term in etcd at that moment. With no term, the store only reads.
//
// Without a quorum, every call is Unavailable within about a second. A Commit that was Unavailable
// may have been applied, or may yet be. If so, the next Commit is Aborted, and Latest() shows why.
//
// A Commit waits for another Commit, and a Compact for another Compact. No other call waits.
std::unique_ptr<Store> MakeStore(Client& client, Keys keys, std::optional<Term> term,
                                 StoreOptions options);

}  // namespace etcd
}  // namespace mapperd
