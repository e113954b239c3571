#include "tools/sim/simulator.h"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_split.h"
#include "core/formats/dump.h"
#include "core/formats/lines.h"
#include "core/formats/tables.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"

namespace mapperd::test {
namespace {

constexpr int kMaxClients = 10;
constexpr char kPrompt[] = "sim> ";

// A zombie keeps its id, but has no program.
bool IsAlive(pid_t pid) {
  std::error_code error;
  return !std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), error).empty() ||
         error != std::errc::no_such_file_or_directory;
}

// A link in the scratch folder to a library that we preload. LD_PRELOAD cannot name a path with a
// space or a colon, so a program may have to find the link in its working folder.
std::string PreloadPath(const ScratchDir& scratch, const std::string& name) {
  const std::filesystem::path link = scratch / (name + ".so");
  if (!is_symlink(link)) create_symlink(Built("test-bin/libmapperd-" + name + ".so"), link);
  const bool can_be_named = link.string().find_first_of(" :") == std::string::npos;
  return can_be_named ? link : "." / link.filename();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Simulator>> Simulator::Start(const Fabric& fabric) {
  if (!std::filesystem::exists(MAPPERD_SHIM)) {
    return absl::NotFoundError("libumad2sim0 was not installed when this build was configured");
  }
  std::unique_ptr<Simulator> simulator(new Simulator);
  const ScratchDir& scratch = simulator->scratch_;
  std::size_t ports = 0;
  for (const Node& node : fabric.nodes()) {
    ports += node.ports.size();
    simulator->ids_[node.guid] = fmt::format("{}-{:016x}", "HSR"[Raw(node.kind)], Raw(node.guid));
  }
  absl::Status written = ReplaceFile(scratch / "fabric.ibnet", FormatDump(fabric));
  written.Update(ReplaceFile(scratch / "asan.supp", "interceptor_via_lib:libumad2sim.so\n"));
  if (!written.ok()) return written;

  absl::StatusOr<Process> process = Process::StartWithConsole(
      {.argv = {"ibsim", "-s", "-N", std::to_string(fabric.nodes().size() + 1), "-S",
                std::to_string(fabric.switches().size() + 1), "-P", std::to_string(ports + 1), "-L",
                std::to_string(kMaxLid + 1), "fabric.ibnet"},
       .environment = {{"IBSIM_SOCKNAME", scratch.path().filename()},
                       {"LD_PRELOAD", PreloadPath(scratch, "model")}},
       .directory = scratch.path()});
  if (!process.ok()) return process.status();
  simulator->process_ = *std::move(process);
  if (const auto banner = simulator->Console(""); !banner.ok()) return banner.status();
  // ibsim prompts before it opens its sockets, but reads its first command after.
  if (absl::Status up = simulator->DetachDeadClients(); !up.ok()) return up;
  simulator->model_.emplace(scratch.path(), fabric);
  return simulator;
}

absl::StatusOr<std::string> Simulator::Console(std::string_view line) {
  return process_->Ask(line, kPrompt);
}

absl::StatusOr<int> Simulator::CountLiveClients() {
  const absl::StatusOr<std::string> attached = Console("Attached");
  if (!attached.ok()) return attached.status();
  int live = 0;
  for (const auto line : absl::StrSplit(*attached, '\n')) {
    Fields fields({line.data(), line.size()});
    int place = 0;
    pid_t pid = 0;
    if (!(fields.Take("Client") && fields.Number(place) && fields.Take(": pid") &&
          fields.Number(pid))) {
      continue;
    }
    if (IsAlive(pid)) {
      ++live;
    } else if (const auto freed = Console(fmt::format("X {}", place)); !freed.ok()) {
      return freed.status();
    }
  }
  return live;
}

absl::Status Simulator::DetachDeadClients() { return CountLiveClients().status(); }

absl::StatusOr<Command> Simulator::At(Guid node, std::vector<std::string> argv, Program program) {
  const auto id = ids_.find(node);
  if (id == ids_.end()) return absl::NotFoundError("the simulator has no node " + ToString(node));
  const absl::StatusOr<int> clients = CountLiveClients();
  if (!clients.ok()) return clients.status();
  if (*clients >= kMaxClients) {
    return absl::ResourceExhaustedError("ibsim takes at most ten clients at once");
  }
  return Command{
      .argv = std::move(argv),
      .environment = {{"LD_PRELOAD", MAPPERD_SHIM ":" + PreloadPath(scratch_, "umad")},
                      {"MAPPERD_SIM_PROGRAM", std::to_string(Raw(program))},
                      {"IBSIM_SOCKNAME", directory().filename()},
                      {"IBSIM_SERVER_NAME", ""},  // Never a simulator on the network.
                      {"SIM_HOST", id->second},
                      {"ASAN_OPTIONS", fmt::format("verify_asan_link_order=0:suppressions={}",
                                                   (scratch_ / "asan.supp").string())}},
      .directory = directory()};  // The shim leaves a folder in it.
}

// ibsim itself reports a name that it does not know.
std::string Simulator::Name(Guid node) const {
  const auto id = ids_.find(node);
  return fmt::format("\"{}\"", id == ids_.end() ? ToString(node) : id->second);
}

std::string Simulator::Name(PortId port) const {
  return fmt::format("{}[{}]", Name(port.node), Raw(port.port));
}

// A change that works prints nothing.
absl::Status Simulator::Execute(const std::string& line) {
  const absl::StatusOr<std::string> reply = Console(line);
  if (!reply.ok() || reply->empty()) return reply.status();
  return absl::InvalidArgumentError(fmt::format("ibsim refused '{}': {}", line, *reply));
}

absl::Status Simulator::Unlink(PortId port) { return Execute("Unlink " + Name(port)); }
absl::Status Simulator::Unlink(Guid node) { return Execute("Unlink " + Name(node)); }
absl::Status Simulator::ReLink(PortId port) { return Execute("ReLink " + Name(port)); }
absl::Status Simulator::ReLink(Guid node) { return Execute("ReLink " + Name(node)); }

absl::Status Simulator::Clear(Guid node) {
  absl::Status status = Execute("Clear " + Name(node));
  if (status.ok()) model_->ResetPorts(node);
  return status;
}

absl::Status Simulator::Link(PortId a, PortId b) {
  return Execute(fmt::format("Link {} {}", Name(a), Name(b)));
}

absl::Status Simulator::Error(PortId port, int percent) {
  return Execute(fmt::format("Error {} {}", Name(port), percent));
}

absl::Status Simulator::Error(Guid node, int percent) {
  return Execute(fmt::format("Error {} {}", Name(node), percent));
}

absl::Status Simulator::SetGuid(Guid node, Guid new_guid) {
  // The model must know the new GUID before ibsim answers with it.
  if (ids_.contains(node)) model_->AddGuid(node, new_guid);
  absl::Status status = Execute(fmt::format("Guid {} {}", Name(node), ToString(new_guid)));
  if (status.ok()) ids_[new_guid] = ids_.at(node);
  return status;
}

absl::Status Simulator::ReplaceSwitch(Guid node, Guid new_guid) {
  if (absl::Status cleared = Clear(node); !cleared.ok()) return cleared;
  model_->EraseTables(node);
  return SetGuid(node, new_guid);
}

absl::Status Simulator::Baselid(PortId port, Lid lid) {
  return Execute(fmt::format("Baselid {} {}", Name(port), Raw(lid)));
}

absl::StatusOr<std::string> Simulator::OutputAt(Guid node, std::vector<std::string> argv) {
  const absl::StatusOr<Command> command = At(node, std::move(argv), Program::kInstrument);
  if (!command.ok()) return command.status();
  return OutputOf(*command, 5 * kDeadline);
}

absl::StatusOr<Fabric> Simulator::ReadFabric(Guid node) {
  const auto dump = OutputAt(node, {"ibnetdiscover", "--node-name-map", "/dev/null"});
  if (!dump.ok()) return dump.status();
  return ParseDump("ibnetdiscover", *dump);
}

absl::StatusOr<std::vector<Table>> Simulator::ReadTables(Guid node) {
  const auto dump = OutputAt(node, {"dump_fts", "--no_dests"});
  if (!dump.ok()) return dump.status();
  absl::StatusOr<std::vector<Table>> tables = ParseTables("dump_fts", *dump);
  if (!tables.ok()) return tables;
  if (tables->empty()) return absl::NotFoundError("dump_fts printed no table:\n" + *dump);
  std::ranges::sort(*tables, {}, &Table::node);
  return tables;
}

absl::StatusOr<Lid> Simulator::JoinBroadcastGroup(Guid host) {
  ASSIGN_OR_RETURN(const Command join, At(host, {Built("test-bin/mapperd-meddle"), "join"}));
  ASSIGN_OR_RETURN(const std::string group, OutputOf(join));
  return static_cast<Lid>(std::stoi(group));
}

// dump_fts names each switch, lists its port numbers, and marks the group's ports with x below
// them.
absl::StatusOr<std::set<PortId>> Simulator::ReadGroup(Guid node, Lid group) {
  const std::string mlid = fmt::format("0x{:x}", Raw(group));
  ASSIGN_OR_RETURN(const std::string dump, OutputAt(node, {"dump_fts", "-M", mlid, mlid}));
  std::set<PortId> ports;
  Guid at{};
  std::size_t port_zero = 0;
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(dump, '\n'))) {
    if (const std::size_t guid = line.find(" guid 0x"); guid != std::string::npos) {
      at = Guid{std::stoull(line.substr(guid + 6), nullptr, 16)};
    } else if (const std::size_t heading = line.find("Ports: "); heading != std::string::npos) {
      port_zero = heading + 7;
    } else if (line.starts_with(mlid)) {
      for (std::size_t column = port_zero; column < line.size(); column += 2) {
        if (line[column] == 'x') ports.insert({at, static_cast<PortNum>((column - port_zero) / 2)});
      }
    }
  }
  return ports;
}

Fabric AsInADump(const Fabric& fabric) {
  const Fabric printed = ParseDump("ours", FormatDump(fabric)).value();
  std::vector<Node> nodes(printed.nodes().begin(), printed.nodes().end());
  for (Node& node : nodes) {
    for (Port& port : node.ports) {
      if (port.peer) port.state = PortState::kActive;
      port.mtu = 0;
    }
  }
  return Fabric(std::move(nodes));
}

Guid HostOf(const Fabric& fabric, std::size_t skip) {
  for (const EndPort& end : fabric.end_ports()) {
    if (end.role == EndPort::Role::kHost && end.present && end.id.port == PortNum{1} &&
        skip-- == 0) {
      return end.id.node;
    }
  }
  throw std::out_of_range("the fabric has too few hosts");
}

}  // namespace mapperd::test
