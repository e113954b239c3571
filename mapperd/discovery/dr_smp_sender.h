// Carries questions to switches, and to whatever is behind their ports, around dead links.
//
// Most answers do not say who gave them. So a switch is first greeted, with NodeInfo, and is then
// asked only by a route on which it gave its own GUID.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "mapperd/discovery/mad_pipeline.h"
#include "mapperd/discovery/route_finder.h"

namespace mapperd {

struct Question {
  // Port 0 means the node itself: a switch, or our own adapter. Any other means its neighbour.
  PortId to;
  Attribute attribute{};
  std::uint32_t modifier = 0;
  Effort effort = Effort::kNormal;
  bool urgent = false;
  std::function<bool()> needed;  // If set, checked as each attempt leaves.
  std::function<void(const Answer*)> done;
};

class Courier {
 public:
  // Told of a switch that has missed two greetings, and of the links on the routes that were tried.
  using Doubt = std::function<void(Guid node, const Wear& tried)>;

  // With `hurry`, a switch is greeted by two routes at once, so that one fault costs no wait, and
  // questions for switches that have answered go ahead of greetings that may never be.
  Courier(Pipeline& pipeline, RouteFinder& finder, bool hurry, Doubt doubt = {})
      : pipeline_(pipeline), finder_(finder), hurry_(hurry), doubt_(std::move(doubt)) {}

  void Ask(Question question) { Dispatch(std::move(question), false); }
  // Takes note that `node` has just given its GUID by `route`.
  void Met(Guid node, const DirectedRoute& route);

  // The switches that answered by no route, or to which there was none.
  bool IsSilent(Guid node) const;
  std::vector<Guid> Silent() const;

  // Greets every switch that was asked something once more, and reports each whose route now leads
  // elsewhere: a cable has moved, and some of its answers may be another's.
  void CheckRoutes(const std::function<void(Guid)>& misled);

 private:
  struct Contact {
    std::optional<DirectedRoute> route;
    int meetings = 0;  // How often `route` has been set.
    Wear wear;
    int greeting = 0;  // The number of the one that is under way, or 0.
    bool silent = false;
    bool asked = false;
    std::vector<std::pair<Question, bool>> waiting;  // For the greeting to end, as for Dispatch.
  };

  void Dispatch(Question question, bool repeated);
  void Greet(Guid node);
  void EndGreeting(Contact& contact);

  Pipeline& pipeline_;
  RouteFinder& finder_;
  bool hurry_;
  Doubt doubt_;
  absl::node_hash_map<Guid, Contact> contacts_;
  int greetings_ = 0;
};

}  // namespace mapperd
