#include "mapperd/discovery/dr_smp_sender.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace mapperd {
namespace {

// Greetings do not queue behind the questions that are failing.
constexpr PortNum kGreetingLane{255};

}  // namespace

void Courier::Dispatch(Question question, bool repeated) {
  Contact& contact = contacts_[question.to.node];
  if (!contact.silent && (!contact.route || contact.greeting != 0)) {
    const Guid node = question.to.node;
    contact.waiting.emplace_back(std::move(question), repeated);
    Greet(node);
    return;
  }
  contact.asked = true;

  struct Errand {
    Question question;
    // The contact's `meetings` at the first and the latest attempt.
    int first = 0;
    int latest = 0;
  };
  const auto errand = std::make_shared<Errand>(Errand{std::move(question)});
  const auto route = [this, errand, &contact](int misses) -> std::optional<DirectedRoute> {
    const Question& asked = errand->question;
    if (contact.silent || (asked.needed && !asked.needed())) return std::nullopt;
    DirectedRoute whole = *contact.route;
    errand->latest = contact.meetings;
    if (misses == 0) errand->first = contact.meetings;
    // The fault may lie on the way, so another route is sought while this one is tried again.
    if (misses == 1 && errand->first == errand->latest && contact.greeting == 0 && !whole.empty()) {
      finder_.AddWear(whole, contact.wear);
      Greet(asked.to.node);
    }
    if (asked.to.port != PortNum{0}) whole.push_back(asked.to.port);
    return whole;
  };
  const auto done = [this, errand, repeated, &contact](const Answer* answer) {
    // Attempts that were all spent on a route which is being replaced prove nothing.
    const bool spent_in_vain = errand->first != 0 && errand->first == errand->latest &&
                               (contact.greeting != 0 || contact.meetings != errand->latest);
    if (answer == nullptr && spent_in_vain && !repeated) {
      Dispatch(std::move(errand->question), true);
    } else {
      errand->question.done(answer);
    }
  };
  const Question& asked = errand->question;
  pipeline_.Submit({.lane = asked.to,
                    .attribute = asked.attribute,
                    .modifier = asked.modifier,
                    .effort = asked.effort,
                    .urgent = asked.urgent || hurry_,
                    .route = route,
                    .done = done});
}

void Courier::Greet(Guid node) {
  Contact& contact = contacts_[node];
  if (contact.greeting != 0) return;
  const int number = contact.greeting = ++greetings_;
  const auto route = [this, node, number, &contact](int misses) -> std::optional<DirectedRoute> {
    if (contact.greeting != number) return std::nullopt;
    if (misses >= 2 && doubt_) doubt_(node, contact.wear);
    std::optional<DirectedRoute> next = finder_.Find(node, contact.wear);
    if (next) finder_.AddWear(*next, contact.wear);
    return next;
  };
  const auto done = [this, node, number, &contact](const Answer* answer) {
    if (contact.greeting != number) return;
    if (answer != nullptr) return Met(node, answer->route);
    contact.route.reset();
    contact.silent = true;
    EndGreeting(contact);
  };
  pipeline_.Submit({.lane = {node, kGreetingLane},
                    .attribute = Attribute::kNodeInfo,
                    .effort = Effort::kInsist,
                    .copies = hurry_ ? 2 : 1,
                    .urgent = contact.route.has_value(),
                    .expected = node,
                    .route = route,
                    .done = done});
}

void Courier::Met(Guid node, const DirectedRoute& route) {
  Contact& contact = contacts_[node];
  if (contact.route && contact.greeting == 0) return;
  contact.route = route;
  ++contact.meetings;
  contact.silent = false;
  EndGreeting(contact);
}

void Courier::EndGreeting(Contact& contact) {
  contact.greeting = 0;
  for (auto& [question, repeated] : std::exchange(contact.waiting, {})) {
    Dispatch(std::move(question), repeated);
  }
}

bool Courier::IsSilent(Guid node) const {
  const auto found = contacts_.find(node);
  return found != contacts_.end() && found->second.silent;
}

std::vector<Guid> Courier::Silent() const {
  std::vector<Guid> silent;
  for (const auto& [node, contact] : contacts_) {
    if (contact.silent) silent.push_back(node);
  }
  return silent;
}

void Courier::CheckRoutes(const std::function<void(Guid)>& misled) {
  std::vector<Guid> nodes;
  for (const auto& [node, contact] : contacts_) {
    if (contact.asked && contact.route && !contact.route->empty()) nodes.push_back(node);
  }
  std::ranges::sort(nodes);
  for (const Guid node : nodes) {
    pipeline_.Submit({.lane = {node, kGreetingLane},
                      .attribute = Attribute::kNodeInfo,
                      .effort = Effort::kGlance,
                      .route = [this, node](int) { return contacts_[node].route; },
                      .done =
                          [node, misled](const Answer* answer) {
                            if (answer == nullptr) return;
                            const std::optional<NodeInfo> info = DecodeNodeInfo(answer->payload);
                            if (!info || info->guid != node) misled(node);
                          }});
  }
}

}  // namespace mapperd
