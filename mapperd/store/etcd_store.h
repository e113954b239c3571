// The Store of several candidates.
#pragma once

#include "mapperd/election/etcd_cluster.h"
#include "mapperd/store/etcd_keys.h"

namespace mapperd::etcd {

// See EtcdCluster::StoreFor. It must not outlive `client`.
std::unique_ptr<Store> MakeStore(Client& client, Keys keys, std::optional<Term> term,
                                 StoreOptions options);

}  // namespace mapperd::etcd
