// Connects to this node's daemon, and waits for its events.
#pragma once

#include <functional>

#include "common/rpc/api_client.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

ApiClient::Deadline DeadlineOf(const Options& options);  // --timeout from now.
// If no daemon is running, the error also says which commands still work from its map file.
absl::StatusOr<ApiClient> ConnectToRead(const Options& options);

// Passes the daemon's events to `take` until it returns false. While no daemon is running, it keeps
// trying to connect. `on_loss` is called each time that the daemon goes away. At the deadline it
// returns DeadlineExceeded, with the message of the last failure.
absl::Status Follow(
    ApiClient::Deadline deadline, const std::function<bool(const WatchEvent&)>& take,
    const std::function<void()>& on_loss = [] {});

// Waits until the switches hold `epoch` or a later one.
absl::Status AwaitInstalled(Epoch epoch, ApiClient::Deadline deadline);

}  // namespace mapperd::mapctl
