// Shell completion of commands, options and the names in the map.
#include <cstdlib>
#include <filesystem>

#include "core/fabric/find.h"
#include "core/util/printable.h"
#include "tools/mapctl/cli/shell_line.h"
#include "tools/mapctl/cli/syntax.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/snapshot.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

using Words = std::vector<std::string>;

// The role of the word that is being typed, which is the last of the line.
struct Cursor {
  const Parameter* parameter = nullptr;  // Null if only an option's name can follow.
  Words earlier;                         // The parameter's words before it.
  std::string_view typed;
  bool is_after_dashes = false;
};

Cursor CursorIn(const Command& command, const Words& words) {
  Cursor own{command.Words()};
  Cursor option;
  for (std::size_t i = 2; i + 1 < words.size() && !own.is_after_dashes; ++i) {
    if (words[i].starts_with('-')) {
      own.is_after_dashes = words[i] == "--";
      option = {command.Option(words[i])};
    } else {
      (option.parameter ? option : own).earlier.push_back(words[i]);
    }
    if (option.parameter && (option.parameter->value.empty() ||
                             std::ssize(option.earlier) == option.parameter->rules.max_words)) {
      option = {};
    }
  }
  const std::string_view last = words.back();
  if (last.starts_with('-') && !own.is_after_dashes) {
    const std::size_t equals = last.find('=');
    if (equals == last.npos) return {.typed = last};
    return {.parameter = command.Option(last.substr(0, equals)), .typed = last.substr(equals + 1)};
  }
  if (own.parameter && std::ssize(own.earlier) == own.parameter->rules.max_words) own = {};
  Cursor cursor = option.parameter ? std::move(option) : std::move(own);
  cursor.typed = last;
  return cursor;
}

// Returns the options that say which map the line would read. Returns nothing if one of its files
// is not a regular file, since reading it could block, or consume a pipe's contents.
std::optional<Options> SourceIn(const Words& words) {
  Options source;
  source.timeout = std::chrono::seconds(2);
  for (const auto& [name, path] : {std::pair<std::string, std::string*>{"--file", &source.file},
                                   {"--node-name-map", &source.node_name_map}}) {
    for (std::size_t i = 1; i < words.size(); ++i) {
      if (words[i - 1] == name) *path = words[i];
      if (words[i].starts_with(name + '=')) *path = words[i].substr(name.size() + 1);
    }
    if (const char* home = std::getenv("HOME"); home && path->starts_with("~/")) {
      path->replace(0, 1, home);
    }
    std::error_code absent;
    if (!path->empty() && !std::filesystem::is_regular_file(*path, absent)) return std::nullopt;
  }
  return source;
}

void AddHosts(const Fabric& fabric, Words& names) {
  for (Host& host : HostsOf(fabric)) names.push_back(std::move(host.name));
}

// Once "NODE:" is typed, returns that node's cabled ports. Until then, returns each node with a
// colon.
Words Links(const Fabric& fabric, std::string_view typed) {
  Words links;
  const auto add = [&](const std::string& name, const Node& node) {
    if (!typed.starts_with(name + ':')) return links.push_back(name + ':');
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      if (node.ports[number].peer) links.push_back(fmt::format("{}:{}", name, number));
    }
  };
  const Words switches = SwitchNames(fabric);
  for (Row row = 0; row < switches.size(); ++row) add(switches[row], fabric.SwitchAt(row));
  for (const Host& host : HostsOf(fabric)) {
    const Guid first = host.ports.front()->id.node;
    const bool has_one_adapter = first == host.ports.back()->id.node;
    for (std::size_t i = 0; i < (has_one_adapter ? 1 : host.ports.size()); ++i) {
      add(has_one_adapter ? host.name : host.name + ':' + Printable(host.devices[i]),
          *fabric.Find(host.ports[i]->id.node));
    }
  }
  return links;
}

Words NamesInTheMap(const Cursor& cursor, const Options& source) {
  const Completes completes = cursor.parameter->rules.completes;
  const std::string kind = completes == Completes::kDrainable ? cursor.earlier[0]
                           : completes == Completes::kHosts   ? "host"
                                                              : "any";
  const auto from_map_file = [&] {
    const absl::StatusOr<Snapshot> snapshot = LoadSnapshot({});
    return snapshot.ok() ? HostNames(*snapshot) : Words();
  };
  // The node's map file is quick and needs no daemon, but lists only hosts.
  if (kind == "host" && source.file.empty() && source.node_name_map.empty()) {
    if (Words hosts = from_map_file(); !hosts.empty()) return hosts;
  }
  const absl::StatusOr<Map> map = LoadMap(source);
  if (!map.ok()) return kind == "any" && source.file.empty() ? from_map_file() : Words();
  if (kind == "link") return Links(map->fabric, cursor.typed);
  Words names = kind == "host" ? Words() : SwitchNames(map->fabric);
  if (kind != "switch") AddHosts(map->fabric, names);
  return names;
}

Words Copied(const std::vector<std::string_view>& names) { return {names.begin(), names.end()}; }

Words Candidates(const Command& command, const Cursor& cursor, const Words& whole_line) {
  if (!cursor.parameter) {
    Words names = {"--help"};
    for (const Parameter& parameter : command.parameters) {
      if (!parameter.name.empty()) names.emplace_back(parameter.name);
    }
    return names;
  }
  const Parameter::Rules& rules = cursor.parameter->rules;
  if (cursor.earlier.empty() && !rules.choices.empty()) return Copied(rules.choices);
  if (rules.completes == Completes::kNothing) return {};
  if (rules.completes == Completes::kProgram) return {"--"};
  if (rules.completes == Completes::kCommands) return Copied(CommandNames());
  const std::optional<Options> source = SourceIn(whole_line);
  Words names = source ? NamesInTheMap(cursor, *source) : Words();
  // A host named "--force" would be taken as that option, however it was quoted.
  std::erase_if(names, [](const std::string& name) { return name.starts_with('-'); });
  return names;
}

std::string Reply(const ShellLine& line, std::string_view typed, const Words& candidates) {
  std::string reply = "words\n";
  for (const std::string_view candidate : candidates) {
    if (!candidate.starts_with(typed)) continue;
    if (const auto completion = line.Completion(candidate.substr(typed.size()))) {
      reply += *completion + '\n';
    }
  }
  return reply;
}

std::string Complete(const ShellLine& line, const Words& whole_line) {
  const Words& words = line.words();
  if (line.is_in_redirection() || words.size() < 2) return "files\n";
  if (words.size() == 2) {
    return Reply(line, words[1],
                 words[1].starts_with('-') ? Words{"--help", "--version"} : Copied(CommandNames()));
  }
  const absl::StatusOr<const Command*> command = FindCommand(words[1]);
  if (!command.ok()) return "words\n";
  Cursor cursor = CursorIn(**command, words);
  if (cursor.parameter) {
    const Parameter::Rules& rules = cursor.parameter->rules;
    if (rules.completes == Completes::kFiles) return "files\n";
    if (rules.completes == Completes::kProgram && cursor.is_after_dashes) return "program\n";
    // Any option that takes hosts takes a list of them.
    if (rules.has_commas ||
        (rules.completes == Completes::kHosts && !cursor.parameter->name.empty())) {
      cursor.typed.remove_prefix(cursor.typed.rfind(',') + 1);
    }
  }
  return Reply(line, cursor.typed, Candidates(**command, cursor, whole_line));
}

}  // namespace

Result RunCompleteLine(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) return UsageError("usage: mapctl complete-line BREAKS BEFORE LINE");
  PrintRaw(Complete({arguments[1], arguments[0]}, ShellLine(arguments[2], "").words()));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
