#include "core/verify/report.h"

#include <algorithm>

#include "core/verify/multicast.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

std::string NameOf(const Fabric& fabric, Destination address) {
  const EndPort& end = *fabric.FindEndPort(address.port);
  std::string name = end.role == EndPort::Role::kSwitch ? DisplayName(fabric, end.id.node)
                                                        : DisplayName(fabric, end.id);
  if (address.offset > 0) name += fmt::format(" (LID offset {})", address.offset);
  return name;
}

std::string CauseOf(const Fabric& fabric, const Failure& failure) {
  const std::string node = DisplayName(*fabric.Find(failure.at.node));
  const std::string forwards = fmt::format("{} forwards to port {}", node, Raw(failure.at.port));
  const Port* port = fabric.Find(failure.at);
  switch (failure.ending) {
    case Ending::kUnknown:
      return fmt::format("the table of {} could not be read", node);
    case Ending::kDeadLink:
      return fmt::format("{}, which {}", forwards, port ? "has no link" : "does not exist");
    case Ending::kWrongPort:
      return fmt::format("{}, which leads to {}", forwards,
                         port->peer ? DisplayName(fabric, *port->peer) : "the switch itself");
    case Ending::kLoop:
      return forwards + ", which closes a loop";
    default:
      return node + " has no entry";
  }
}

void DescribePairs(const Fabric& fabric, const Pairs& pairs, std::string_view kind,
                   std::vector<std::string>& lines) {
  for (const bool unknown : {false, true}) {
    const std::uint64_t count = unknown ? pairs.unknown : pairs.unreachable;
    if (count == 0) continue;
    lines.push_back(fmt::format("{} {}: {} of {}", unknown ? "unchecked" : "unreachable", kind,
                                count, pairs.connected));
    for (const Failure& failure : pairs.examples) {
      if ((failure.ending == Ending::kUnknown) != unknown) continue;
      lines.push_back(fmt::format("  from {} to {}: {}", NameOf(fabric, {failure.from}),
                                  NameOf(fabric, failure.to), CauseOf(fabric, failure)));
    }
  }
}

}  // namespace

bool Report::SafeForHosts() const {
  return hosts.unreachable == 0 && hosts.unknown == 0 && host_credit_loop.empty();
}

bool Report::Safe() const {
  return SafeForHosts() && others.unreachable == 0 && others.unknown == 0 &&
         looping_destinations == 0 && credit_loop.empty();
}

std::string Describe(const Fabric& fabric, const Cycle& cycle) {
  if (cycle.empty()) return "";
  std::string text;
  for (const PortId port : cycle) text += DisplayName(fabric, port) + " -> ";
  return text + DisplayName(fabric, cycle.front());
}

std::string Describe(const Fabric& fabric, const ForwardingLoop& loop) {
  return fmt::format("to {}: {}", NameOf(fabric, loop.to), Describe(fabric, loop.cycle));
}

std::vector<std::string> Describe(const Fabric& fabric, const Report& report) {
  std::vector<std::string> lines;
  DescribePairs(fabric, report.hosts, "pairs of hosts", lines);
  DescribePairs(fabric, report.others, "pairs with a switch or an aggregation node", lines);
  if (report.looping_destinations > 0) {
    lines.push_back(
        fmt::format("destinations with a forwarding loop: {}", report.looping_destinations));
    for (const ForwardingLoop& loop : report.loops) lines.push_back("  " + Describe(fabric, loop));
  }
  if (!report.host_credit_loop.empty()) {
    lines.push_back("credit loop among routes between hosts: " +
                    Describe(fabric, report.host_credit_loop));
  } else if (!report.credit_loop.empty()) {
    lines.push_back("credit loop, though none among routes between hosts alone: " +
                    Describe(fabric, report.credit_loop));
  }
  if (report.multicast) {
    std::ranges::move(Describe(fabric, *report.multicast), std::back_inserter(lines));
  }
  if (report.partition_example) {
    lines.push_back(fmt::format("pairs of hosts that no cables connect: {}", report.partitioned));
    lines.push_back(fmt::format("  from {} to {}",
                                NameOf(fabric, {report.partition_example->first}),
                                NameOf(fabric, {report.partition_example->second})));
  }
  return lines;
}

bool Transition::AddsNoLoop() const {
  if (!multicast_credit_loop.empty()) return false;
  return std::ranges::all_of(
      waves, [](const WaveReport& wave) { return !wave.loop && wave.credit_loop.empty(); });
}

std::uint64_t Transition::Dropped() const {
  std::uint64_t dropped = 0;
  for (const WaveReport& wave : waves) dropped += wave.dropped;
  return dropped;
}

std::vector<std::string> Describe(const Fabric& fabric, const Transition& transition) {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < transition.waves.size(); ++i) {
    const WaveReport& wave = transition.waves[i];
    const auto say = [&](const std::string& finding) {
      lines.push_back(fmt::format("wave {} of {} {}", i + 1, transition.waves.size(), finding));
    };
    if (wave.loop) {
      say("could make a forwarding loop " + Describe(fabric, *wave.loop));
    } else if (!wave.credit_loop.empty()) {
      say("could make a credit loop: " + Describe(fabric, wave.credit_loop));
    }
    if (wave.dropped > 0) say(fmt::format("could cut off pairs of hosts: {}", wave.dropped));
  }
  return lines;
}

}  // namespace mapperd
