// Shell completion of commands, options and the names in the map.
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "core/fabric/find.h"
#include "core/util/printable.h"
#include "tools/mapctl/cli/syntax.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

// Splits a line that someone is typing into bash. Nothing in the line is expanded or run.
class ShellLine {
 public:
  // `breaks` is COMP_WORDBREAKS: a completion replaces what follows the last of them.
  ShellLine(std::string_view line, std::string_view breaks);

  // The words without their quotes, leaving out the targets of redirections. The last word is the
  // one being typed.
  const std::vector<std::string>& words() const { return words_; }
  bool is_in_redirection() const { return is_in_redirection_; }

  // Returns the completion that adds `rest` to the last word. Returns nothing if the word has an
  // open quote inside which the shell would interpret part of `rest`.
  std::optional<std::string> Completion(std::string_view rest) const;

 private:
  void EndWord();

  std::vector<std::string> words_ = {""};
  bool is_in_word_ = false;
  bool is_in_redirection_ = false;
  char quote_ = 0;        // The quote that is open, or 0.
  std::string replaced_;  // The text that a completion replaces, as it was typed.
};

bool IsAmong(char letter, std::string_view letters) { return letters.find(letter) != letters.npos; }

ShellLine::ShellLine(std::string_view line, std::string_view breaks) {
  std::size_t after_break = 0;
  std::size_t after_quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char letter = line[i];
    if (quote_ == 0 && IsAmong(letter, " \t\n<>")) {
      EndWord();
      is_in_redirection_ |= IsAmong(letter, "<>");
      after_break = i + 1;
      continue;
    }
    is_in_word_ = true;
    if (letter == '\\' && quote_ != '\'') {
      // Readline inserts the completions' common prefix, which may end in a lone backslash.
      if (i + 1 == line.size()) {
        line.remove_suffix(1);
        break;
      }
      if (quote_ == 0 || IsAmong(line[i + 1], "$`\"\\")) ++i;
      words_.back() += line[i];
    } else if (quote_ == 0 ? IsAmong(letter, "'\"") : letter == quote_) {
      quote_ = quote_ == 0 ? letter : '\0';
      after_quote = i + 1;
    } else {
      words_.back() += letter;
      if (quote_ == 0 && IsAmong(letter, breaks)) after_break = IsAmong(letter, "@$") ? i : i + 1;
    }
  }
  replaced_ = line.substr(quote_ == 0 ? after_break : after_quote);
}

void ShellLine::EndWord() {
  if (!is_in_word_) return;
  if (is_in_redirection_) words_.pop_back();
  words_.emplace_back();
  is_in_word_ = is_in_redirection_ = false;
}

std::optional<std::string> ShellLine::Completion(std::string_view rest) const {
  if (quote_ != 0) {
    if (rest.find_first_of(quote_ == '"' ? "\"\\$`!" : "'") != rest.npos) return std::nullopt;
    return replaced_ + std::string(rest);
  }
  std::string completion = replaced_;
  for (const char letter : rest) {
    if (absl::ascii_isascii(letter) && !absl::ascii_isalnum(letter) && !IsAmong(letter, "-_./:+")) {
      completion += '\\';
    }
    completion += letter;
  }
  return completion;
}

using Texts = std::vector<std::string>;

// The role of the word that is being typed, which is the last of the line.
struct Cursor {
  const Parameter* parameter = nullptr;  // Null if only an option's name can follow.
  Texts earlier;                         // The parameter's words before it.
  std::string_view typed;
  bool is_after_dashes = false;
};

Cursor CursorIn(const Command& command, const Texts& words) {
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
std::optional<Options> SourceIn(const Texts& words) {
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

// Once "NODE:" is typed, returns that node's cabled ports. Until then, returns each node with a
// colon.
Texts LinkNames(const Fabric& fabric, std::string_view typed) {
  Texts links;
  const auto add = [&](const std::string& name, const Node& node) {
    if (!typed.starts_with(name + ':')) return links.push_back(name + ':');
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      if (node.ports[number].peer) links.push_back(fmt::format("{}:{}", name, number));
    }
  };
  const Texts switches = SwitchNames(fabric);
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

Texts NamesInTheMap(const Cursor& cursor, const Options& source) {
  const Completes completes = cursor.parameter->rules.completes;
  const std::string kind = completes == Completes::kDrainable ? cursor.earlier[0]
                           : completes == Completes::kHosts   ? "host"
                                                              : "any";
  const auto from_map_file = [&] {
    const absl::StatusOr<Snapshot> snapshot = LoadSnapshot({});
    return snapshot.ok() ? HostNames(*snapshot) : Texts();
  };
  // The node's map file is quick and needs no daemon, but lists only hosts.
  if (kind == "host" && source.file.empty() && source.node_name_map.empty()) {
    if (Texts hosts = from_map_file(); !hosts.empty()) return hosts;
  }
  const absl::StatusOr<Map> map = LoadMap(source);
  if (!map.ok()) return kind == "any" && source.file.empty() ? from_map_file() : Texts();
  if (kind == "link") return LinkNames(map->fabric, cursor.typed);
  Texts names = kind == "host" ? Texts() : SwitchNames(map->fabric);
  if (kind == "switch") return names;
  for (Host& host : HostsOf(map->fabric)) names.push_back(std::move(host.name));
  return names;
}

Texts Copied(const std::vector<std::string_view>& names) { return {names.begin(), names.end()}; }

Texts CandidateWords(const Command& command, const Cursor& cursor, const Texts& whole_line) {
  if (!cursor.parameter) {
    Texts names = {"--help"};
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
  Texts names = source ? NamesInTheMap(cursor, *source) : Texts();
  // A host named "--force" would be taken as that option, however it was quoted.
  std::erase_if(names, [](const std::string& name) { return name.starts_with('-'); });
  return names;
}

std::string FormatReply(const ShellLine& line, std::string_view typed, const Texts& candidates) {
  std::string reply = "words\n";
  for (const std::string_view candidate : candidates) {
    if (!candidate.starts_with(typed)) continue;
    if (const auto completion = line.Completion(candidate.substr(typed.size()))) {
      reply += *completion + '\n';
    }
  }
  return reply;
}

std::string Complete(const ShellLine& line, const Texts& whole_line) {
  const Texts& words = line.words();
  if (line.is_in_redirection() || words.size() < 2) return "files\n";
  if (words.size() == 2) {
    return FormatReply(
        line, words[1],
        words[1].starts_with('-') ? Texts{"--help", "--version"} : Copied(CommandNames()));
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
  return FormatReply(line, cursor.typed, CandidateWords(**command, cursor, whole_line));
}

}  // namespace

Result RunCompleteLine(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) return UsageError("usage: mapctl complete-line BREAKS BEFORE LINE");
  PrintRaw(Complete({arguments[1], arguments[0]}, ShellLine(arguments[2], "").words()));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
