#include "tools/mapctl/cli/syntax.h"

#include "core/util/spelling.h"
#include "fmt/core.h"

namespace mapperd::mapctl {
namespace {

using enum Completes;
using Parameters = std::vector<Parameter>;
constexpr int kAny = Parameter::kAny;

// If a command lists a member of another command's options, parsing throws std::bad_cast.
template <typename Owner, typename Value>
Parameter Option(std::string_view name, std::string_view value, Value Owner::* member,
                 std::string_view help, Parameter::Rules rules = {}) {
  const auto target = [member](Options& options) {
    return &(dynamic_cast<Owner&>(options).*member);
  };
  return {name, value, target, help, std::move(rules)};
}

Parameter Words(std::string_view value, std::string_view help, Parameter::Rules rules = {}) {
  return Option("", value, &Options::words, help, std::move(rules));
}

Parameter Flag(std::string_view name, auto member, std::string_view help,
               Parameter::Rules rules = {}) {
  return Option(name, "", member, help, std::move(rules));
}

Parameter JsonFlag() { return Flag("--json", &Options::json, "Print JSON"); }

Parameter Timeout(std::string_view help = "Give up after this long (default: 1m)") {
  return Option("--timeout", "TIME", &Options::timeout, help);
}

Parameter Output(auto member) {
  return Option("--output", "PATH", member, "Write to this file",
                {.completes = kFiles, .short_name = "-o"});
}

Parameter Nodes(std::string_view name, std::vector<std::string> SetupOptions::* member,
                std::string_view help, bool is_required = false) {
  return Option(name, "HOST[:PORT],...", member, help,
                {.completes = kHosts, .has_commas = true, .is_required = is_required});
}

Parameter Days() {
  return Option("--days", "N", &SetupOptions::days, "How long the credentials last (default: 3650)",
                {.max_value = 36500});
}

// Adds the options of a command that can read a file instead of the daemon's map.
Parameters Reading(Parameters own = {}) {
  own.insert(own.end(), {Option("--file", "PATH", &Options::file,
                                "Read a dump or a saved map, not the daemon's map", {kFiles}),
                         Option("--tables", "PATH...", &Options::tables,
                                "Add ibroute or dump_fts output: files or folders",
                                {.completes = kFiles, .max_words = kAny}),
                         Option("--node-name-map", "PATH", &Options::node_name_map,
                                "Name the nodes by this map", {kFiles}),
                         JsonFlag()});
  return own;
}

// Adds the options of a command that changes routes.
Parameters Changing(Parameters own = {}) {
  own.insert(
      own.end(),
      {Flag("--dry-run", &ChangeOptions::dry_run, "Say what would happen, and change nothing"),
       Flag("--wait", &Options::wait, "Wait until the change is installed in the switches"),
       Timeout(), JsonFlag()});
  return own;
}

Parameter Force() {
  return Flag("--force", &ChangeOptions::force,
              "Make the change even if no order of writes is safe");
}

template <typename Own>
Command Define(std::string_view name, std::string_view summary, Result (*run)(const Own&),
               Parameters parameters, std::vector<Example> examples) {
  return {name,
          summary,
          []() -> std::unique_ptr<Options> { return std::make_unique<Own>(); },
          [run](const Options& options) { return run(static_cast<const Own&>(options)); },
          std::move(parameters),
          std::move(examples)};
}

template <AdminChange::Kind kKind>
Result Change(const ChangeOptions& options) {
  return RunChange(kKind, options);
}

std::vector<Command> InspectingCommands() {
  return {
      Define("status", "Show the epoch, the fabric's size and any problems", RunStatus,
             Reading({Flag("--wait", &Options::wait, "First wait for a daemon and an installed map",
                           {.excludes = {"--file"}}),
                      Timeout()}),
             {{"Check the daemon and the fabric", "mapctl status"},
              {"Wait until a daemon that was just started has its map",
               "mapctl status --wait --timeout 2m"}}),
      Define("hosts", "List the hosts and their ports", RunAnyHosts,
             Reading({Words("[NAME...]", "Only these hosts",
                            {.completes = kHosts, .min_words = 0, .max_words = kAny}),
                      Option("--cluster", "PEER", &HostsOptions::cluster,
                             "List this peer cluster's hosts, with their addresses",
                             {.excludes = {"--file", "--tables", "--node-name-map"}})}),
             {{"See where two hosts are cabled", "mapctl hosts node0001 node0042"},
              {"List the hosts in a dump", "mapctl hosts --file site.ibnet"},
              {"List the hosts of a peer cluster", "mapctl hosts --cluster beta"}}),
      Define("links", "List the cables", RunLinks,
             Reading({Words("[NAME...]", "Only the cables of these hosts, switches and ports",
                            {.completes = kHostsAndSwitches, .min_words = 0, .max_words = kAny})}),
             {{"See what is plugged into a switch", "mapctl links leaf001"},
              {"Give a script every cable of a dump", "mapctl links --file site.ibnet --json"}}),
      Define("route", "Follow a route hop by hop", RunRoute,
             Reading({Words("FROM TO", "Each a host, a switch, a GUID or a LID",
                            {.completes = kHostsAndSwitches, .min_words = 2, .max_words = 2})}),
             {{"Follow a packet from one host to another", "mapctl route node0001 node0042"},
              {"Follow a packet to a switch, through tables that ibroute printed",
               "mapctl route node0001 leaf003 --file site.ibnet --tables lfts/"}}),
      Define("nodes", "List the daemons: role, epoch, lag and when last heard", RunNodes, Reading(),
             {{"Find the daemons that are behind or lost", "mapctl nodes"}}),
      Define("history", "List the last epochs and their causes", RunHistory,
             Reading({Option("--count", "N", &HistoryOptions::count, "Show this many (default: 20)",
                             {.max_value = 1000})}),
             {{"See the last five changes", "mapctl history --count 5"}}),
      Define("watch", "Print a line for each change", RunWatch,
             Reading({Option("--count", "N", &HistoryOptions::count,
                             "End after N lines; the first is the present state",
                             {.max_value = 1'000'000'000})}),
             {{"Follow the fabric during maintenance", "mapctl watch"},
              {"Have a script wait for the next event", "mapctl watch --json --count 2"}}),
      Define("peers", "List the peer clusters, and ask each whether it answers", RunPeers,
             {JsonFlag()}, {{"See whether every peer is up", "mapctl peers"}}),
      Define(
          "reach", "Say which network joins two hosts, and how to use it", RunReach,
          Reading({Words("HOST HOST", "Each CLUSTER/HOST, or a bare name of this cluster",
                         {.completes = kHosts, .min_words = 2, .max_words = 2})}),
          {{"Get the settings for a job that spans two clusters",
            "mapctl reach node0001 beta/node0001"},
           {"Ask about two hosts of a dump", "mapctl reach node0001 node0042 --file site.ibnet"}}),
  };
}

std::vector<Command> CheckingCommands() {
  return {
      Define("doctor", "Say what is wrong with the fabric, and what to do", RunDoctor,
             Reading({Option("--master", "NAME,...", &DoctorOptions::masters,
                             "The nodes that may run the master SM",
                             {.completes = kHostsAndSwitches, .has_commas = true}),
                      Flag("--all", &DoctorOptions::all,
                           "List every finding, not the first few of a kind")}),
             {{"Examine the live fabric", "mapctl doctor"},
              {"Also check who manages the subnet", "mapctl doctor --master node0001,node0002"},
              {"Examine a dump and the switches' tables",
               "mapctl doctor --file site.ibnet --tables lfts/"}}),
      Define("verify", "Look for lost pairs and loops, and score the balance", RunVerify, Reading(),
             {{"Check the routes in use", "mapctl verify"},
              {"Check tables that ibroute printed",
               "mapctl verify --file site.ibnet --tables lfts/"}}),
      Define("diff", "Compare two maps: their cables and their routes", RunDiff,
             Reading({Words("OLD [NEW]", "Each an epoch, a saved map or a dump (default NEW: now)",
                            {.completes = kFiles, .max_words = 2})}),
             {{"Check the cables against the plan", "mapctl diff site.ibnet"},
              {"See what one epoch changed", "mapctl diff 41 42"},
              {"Compare a saved map with a dump", "mapctl diff monday.map --file site.ibnet"}}),
      Define("plan", "Route a fabric offline, verify and score it", RunPlan,
             Reading({Option("--lfts", "PATH", &PlanOptions::lfts,
                             "Write tables for OpenSM's file engine", {kFiles}),
                      Option("--save", "PATH", &PlanOptions::save, "Write the plan as a saved map",
                             {kFiles})}),
             {{"Compare mapperd's routes with those in use", "mapctl plan"},
              {"Route a dump, and write tables for OpenSM",
               "mapctl plan --file site.ibnet --lfts site.lfts"}}),
      Define("preflight", "Say what a hand-over would do, and what is in its way", RunPreflight,
             Reading({Option("--config", "PATH", &PreflightOptions::config,
                             "Heed the take_over settings in this file", {kFiles}),
                      Option("--opensm-version", "VERSION", &PreflightOptions::opensm_version,
                             "Judge for this OpenSM, not the installed one")}),
             {{"Check the fabric before route mode takes it over", "mapctl preflight"},
              {"Check a saved map for a given OpenSM",
               "mapctl preflight --file monday.map --opensm-version 3.3.23"}}),
  };
}

std::vector<Command> WritingCommands() {
  return {
      Define("draw", "Draw the fabric as one HTML page", RunDraw,
             Reading({Output(&DrawOptions::output),
                      Option("--route", "FROM TO", &DrawOptions::route,
                             "Open with the route between these two shown",
                             {.completes = kHostsAndSwitches, .min_words = 2, .max_words = 2})}),
             {{"Draw the live fabric", "mapctl draw -o fabric.html"},
              {"Draw a dump, with one route marked",
               "mapctl draw --file site.ibnet --route node0001 node0042 > site.html"}}),
      Define(
          "export", "Write the fabric for Slurm, ibsim or Graphviz", RunExport,
          Reading({Words("FORMAT", "{}",
                         {.choices = {"slurm-tree", "slurm-block", "ibnetdiscover", "graphviz"},
                          .has_aliases = true}),
                   Output(&ExportOptions::output),
                   Option("--rail", "DEVICE", &ExportOptions::rail,
                          "For Slurm: place each host by this adapter"),
                   Option("--hosts", "HOSTS", &ExportOptions::hosts,
                          "For Slurm: only these; a list, or @FILE", {kHosts}),
                   Option("--block-sizes", "N,...", &ExportOptions::block_sizes,
                          "For slurm-block: its BlockSizes", {.has_commas = true})}),
          {{"Write Slurm's topology.conf", "mapctl export slurm-tree -o topology.conf"},
           {"Write blocks, by each host's first adapter", "mapctl export slurm-block --rail HCA-1"},
           {"Draw a dump with Graphviz; dot is short for graphviz",
            "mapctl export dot --file site.ibnet > site.dot"}}),
      Define("save", "Write the map to a file", RunSave,
             Reading({Words("PATH", "The file to write", {kFiles})}),
             {{"Keep today's map, to compare with later", "mapctl save today.map"},
              {"Put a dump and its tables in one file",
               "mapctl save site.map --file site.ibnet --tables lfts/"}}),
      Define(
          "generate", "Print a synthetic fabric as ibnetdiscover would", RunGenerate,
          {Words("SHAPE-HOSTS[-cutN]", "Shapes: ft2, ft3, torus, hyperx and dragonfly"),
           JsonFlag()},
          {{"Make a two-level fat tree to try things on", "mapctl generate ft2-648 > tree.ibnet"},
           {"Make a three-level tree that lacks 3% of its links between switches",
            "mapctl generate ft3-1024-cut3 > cut.ibnet"}}),
  };
}

std::vector<Command> JobCommands() {
  return {
      Define("exec", "Run a command with its data on the fabric", RunExec,
             {Words("-- COMMAND...", "mpirun, srun or any other program", {kProgram}),
              Flag("--prove", &ExecOptions::prove, "Then show which network its bytes took"),
              Flag("--json", &Options::json, "Print that proof as JSON", {.needs = "--prove"})},
             {{"Start an MPI job on the fabric", "mapctl exec -- mpirun -n 64 ./solver"},
              {"Start a job under Slurm, and check that it used the fabric",
               "mapctl exec --prove -- srun ./solver"}}),
      Define("prove", "Show which network a running job's bytes take", RunProve,
             {Words("JOB", "A number, pid:N, slurm:N[_TASK] or sge:N[.TASK]"),
              Option("--for", "TIME", &ProveOptions::watch, "Watch for this long (default: 1s)"),
              Timeout("Give up on a host after this long (default: 1m)"),
              Option("--remote-shell", "COMMAND", &ProveOptions::remote_shell,
                     "Reach the hosts by this command"),
              JsonFlag()},
             {{"Watch a Slurm job for ten seconds", "mapctl prove slurm:4711 --for 10s"},
              {"Watch a Grid Engine job, whose hosts rsh reaches",
               "mapctl prove sge:4711 --remote-shell rsh"},
              {"Watch a process on this host", "mapctl prove pid:4711"}}),
      Define("env", "Print this host's settings for a job, for a shell's eval", RunEnv,
             {JsonFlag()},
             {{"Put what this shell starts on the fabric", "eval \"$(mapctl env)\""}}),
      Define(
          "hostfile", "Write a job's hosts in the order of the fabric", RunHostfile,
          Reading(
              {Words("[PATH]", "A host file, or - (default: the scheduler's list)",
                     {.completes = kFiles, .min_words = 0}),
               Option("--hosts", "LIST", &HostfileOptions::hosts,
                      "A list such as node[01-16],login1", {.completes = kHosts, .excludes = {""}}),
               Option("--format", "NAME", &HostfileOptions::format, "{} (default: openmpi)",
                      {.choices = {"openmpi", "hydra", "gridengine"}}),
               Option("--names", "KIND", &HostfileOptions::names, "Host names: {} (default: given)",
                      {.choices = {"given", "fabric", "addresses"}})}),
          {{"In a job, order the hosts that the scheduler gave", "mapctl hostfile > hosts"},
           {"Rewrite a host file for MPICH, with addresses on the fabric",
            "mapctl hostfile machines --format hydra --names addresses"},
           {"Order a list by a dump",
            "mapctl hostfile --hosts 'node[0001-0016]' --file site.ibnet"}}),
      Define("pick", "Choose the closest healthy hosts", RunPick,
             Reading({Words("COUNT", "The number of hosts to choose"),
                      Option("--near", "HOSTS", &PickOptions::near,
                             "The job's hosts: a list, or @FILE", {kHosts}),
                      Option("--from", "HOSTS", &PickOptions::from,
                             "The hosts to choose from (default: all)", {kHosts})}),
             {{"Find four more hosts for a job", "mapctl pick 4 --near 'node[0001-0008]'"},
              {"Find the most compact 16 of the idle hosts", "mapctl pick 16 --from @idle.txt"}}),
      Define("names", "List the MPI port names that you may look up", RunNames,
             {Words("[CLUSTER]", "A peer cluster (default: this cluster)", {.min_words = 0}),
              JsonFlag()},
             {{"See which jobs wait to be joined", "mapctl names"},
              {"See which jobs wait on a peer cluster", "mapctl names beta"}}),
  };
}

std::vector<Command> ChangingCommands() {
  using enum AdminChange::Kind;
  const Parameter drainable = Words("KIND NAME...", "{}, and then their names; a link is NODE:PORT",
                                    {.completes = kDrainable,
                                     .choices = {"host", "switch", "link"},
                                     .min_words = 2,
                                     .max_words = kAny});
  return {
      Define("drain", "Move routes off a link, a switch or a host", Change<kDrain>,
             Changing({drainable, Force()}),
             {{"Clear a cable before it is pulled", "mapctl drain link leaf001:19 --wait"},
              {"See what it would cost to do without a switch",
               "mapctl drain switch spine002 --dry-run"}}),
      Define("undrain", "Let routes use a drained link, switch or host again", Change<kUndrain>,
             Changing({drainable, Force()}),
             {{"Put a switch back to work", "mapctl undrain switch spine002 --wait"}}),
      Define("freeze", "Let only repairs move routes", Change<kFreeze>, Changing(),
             {{"Keep the routes still during a benchmark", "mapctl freeze --wait"}}),
      Define("thaw", "End a freeze", Change<kThaw>, Changing({Force()}),
             {{"Let routes return to their home paths again", "mapctl thaw --wait"}}),
      Define(
          "rebalance", "Recompute all routes for the best balance", Change<kRebalance>,
          Changing({Force()}),
          {{"See what it would gain, and how many routes would move", "mapctl rebalance --dry-run"},
           {"Rebalance, and wait for the switches", "mapctl rebalance --wait"}}),
      Define("rollback", "Return to the routes of an earlier epoch", Change<kRollback>,
             Changing({Words("EPOCH", "An epoch that `mapctl history` lists"), Force()}),
             {{"Undo a rebalance that made epoch 42", "mapctl rollback 41 --wait"}}),
  };
}

std::vector<Command> SettingUpCommands() {
  return {
      Define("init", "Write the credentials and settings of a new cluster", RunInit,
             {Words("CLUSTER FOLDER", "The cluster's name, and a new folder for its files",
                    {.completes = kFiles, .min_words = 2, .max_words = 2}),
              Nodes("--candidates", &SetupOptions::candidates,
                    "The nodes that may be the coordinator", true),
              Nodes("--etcd", &SetupOptions::etcd,
                    "etcd's members (default: the candidates, if several)"),
              Option("--mode", "MODE", &SetupOptions::mode, "{} (default: observe)",
                     {.choices = {"observe", "route"}}),
              Days(), JsonFlag()},
             {{"Set up a cluster with one head node",
               "mapctl init alpha alpha-keys --candidates head1"},
              {"Set up a cluster that survives the loss of a head node",
               "mapctl init beta beta-keys --candidates head1,head2 --etcd head1,head2,login1"}}),
      Define(
          "renew", "Write new credentials for a cluster", RunRenew,
          {Words("FOLDER", "The folder that `mapctl init` wrote", {kFiles}),
           Nodes("--add-candidates", &SetupOptions::candidates,
                 "More nodes that may be the coordinator"),
           Nodes("--etcd", &SetupOptions::etcd, "etcd's members, for a cluster that has had none"),
           Option("--authority", "STEP", &SetupOptions::authority_step, "Replace the authority: {}",
                  {.choices = {"trust-both", "switch", "drop-old"}}),
           Days(), JsonFlag()},
          {{"Replace the credentials before they expire", "mapctl renew alpha-keys"},
           {"Add a head node", "mapctl renew beta-keys --add-candidates head3"},
           {"Begin a change of authority, after a leak",
            "mapctl renew alpha-keys --authority trust-both"}}),
      Define(
          "help", "List the commands, or explain one", RunHelp,
          {Words("[COMMAND]", "The command to explain", {.completes = kCommands, .min_words = 0}),
           JsonFlag()},
          {{"See a command's options and examples", "mapctl help drain"}}),
  };
}

}  // namespace

const Parameter* Command::Option(std::string_view typed) const {
  for (const Parameter& parameter : parameters) {
    if (parameter.name == typed) return &parameter;
    if (!typed.empty() && parameter.rules.short_name == typed) return &parameter;
  }
  return nullptr;
}

std::span<const CommandGroup> CommandGroups() {
  static const std::vector<CommandGroup> groups = {
      {"Looking", InspectingCommands()},       {"Checking", CheckingCommands()},
      {"Writing files", WritingCommands()},    {"Running jobs", JobCommands()},
      {"Changing routes", ChangingCommands()}, {"Setting up", SettingUpCommands()}};
  return groups;
}

std::vector<std::string_view> CommandNames() {
  std::vector<std::string_view> names;
  for (const CommandGroup& group : CommandGroups()) {
    for (const Command& command : group.commands) names.push_back(command.name);
  }
  return names;
}

absl::StatusOr<const Command*> FindCommand(std::string_view name) {
  for (const CommandGroup& group : CommandGroups()) {
    for (const Command& command : group.commands) {
      if (command.name == name) return &command;
    }
  }
  const std::string hint = DidYouMean(name, CommandNames());
  return UsageError(fmt::format("there is no command '{}'{}", name,
                                hint.empty() ? "; `mapctl help` lists them" : hint));
}

}  // namespace mapperd::mapctl
