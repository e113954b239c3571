// Talking to this node's daemon.
#pragma once

#include <functional>

#include "common/rpc/api_client.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

Client::Deadline DeadlineOf(const Options& options);  // --timeout from now.
// If there is no daemon, the error also says what its map file still serves.
absl::StatusOr<Client> ConnectToRead(const Options& options);

// Gives `take` the daemon's events until it returns false, and waits for the daemon whenever there
// is none. `on_loss` hears of each time that the daemon goes. DeadlineExceeded gives the last
// cause.
absl::Status Follow(
    Client::Deadline deadline, const std::function<bool(const WatchEvent&)>& take,
    const std::function<void()>& on_loss = [] {});

// Waits until the switches hold `epoch` or a later one.
absl::Status AwaitInstalled(Epoch epoch, Client::Deadline deadline);

}  // namespace mapperd::mapctl
