// Takes the requests of local programs and of peer clusters to the coordinator, and answers them
// there. Every daemon has one.
#pragma once

#include "mapperd/agent/agent.h"
#include "mapperd/requests/dispatcher.h"
#include "mapperd/requests/keeper.h"
#include "mapperd/requests/reception.h"

namespace mapperd::requests {

// Stop the agent before destroying it.
class Exchange {
 public:
  Exchange(const Settings& settings, Agent& agent, std::unique_ptr<Embassy> embassy,
           Dispatcher::Describe describe);

  absl::Status Open();  // Once the agent has started.

  // For the agent's listeners.
  void Lead();
  void TakeRoll(const std::vector<Bytes>& holdings) { dispatcher_.TakeRoll(holdings); }
  void Answer(const std::string& petition, const Agent::Done& done);

 private:
  void Receive(Petition petition, Reception::Respond respond);
  void ReceivePeer(const std::string& origin, const std::string& bytes,
                   const std::function<void(std::string)>& reply);
  void Send(const Petition& petition, std::function<void(Reply)> done);

  const Settings& settings_;
  Agent& agent_;
  std::unique_ptr<Embassy> embassy_;
  Dispatcher dispatcher_;
  std::optional<Keeper> keeper_;
  std::unique_ptr<Reception> reception_;
};

}  // namespace mapperd::requests
