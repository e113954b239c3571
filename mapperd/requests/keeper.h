// Keeps the port names of this node's processes, for as long as those live.
//
// Each name has a tether: a named pipe that its publisher holds open for writing. The kernel says
// when the last writer has gone, whatever its pid namespace, and can say so to the next daemon too.
// A pid would not do: it may be reused while the daemon is down, and /proc is hidden from it.
#pragma once

#include <thread>

#include "mapperd/requests/holdings.h"
#include "mapperd/requests/reception.h"

namespace mapperd::requests {

// Has a thread of its own from the first name on, which makes one change at a time.
class Keeper {
 public:
  struct Parts {
    std::filesystem::path run_dir;
    std::string host;
    // Asks the coordinator. It must call the function, or drop it.
    std::function<void(const Petition&, std::function<void(Reply)>)> ask;
    std::function<void(std::string holdings)> report;
  };

  // Takes up the last daemon's names whose publishers still live, and reports them.
  explicit Keeper(Parts parts);
  ~Keeper();  // Leaves the names for the next daemon.

  // For kPublish and kWithdraw, from one thread. Does not block.
  void Change(Petition petition, Reception::Respond respond);

 private:
  struct Tether {
    std::string name;  // Only its publisher is told.
    Descriptor reader{-1};
  };

  void Restore();
  void Start();
  void Run(const std::stop_token& stop);
  void DropOrphans();
  Reply Publish(const Petition& petition, Descriptor& writer);
  Reply Withdraw(const Petition& petition);
  absl::StatusOr<Tether> MakeTether(Descriptor& writer) const;
  void Remove(std::size_t index);
  absl::Status Commit();
  Petition Release() const;
  Reply Await(const Petition& petition) const;

  const Parts parts_;
  Holdings holdings_;
  std::vector<Tether> tethers_;  // One for each entry.
  Inbox inbox_;
  std::jthread thread_;
};

}  // namespace mapperd::requests
