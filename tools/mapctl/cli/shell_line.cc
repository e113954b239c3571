#include "tools/mapctl/cli/shell_line.h"

#include "absl/strings/ascii.h"

namespace mapperd::mapctl {
namespace {

bool IsAmong(char letter, std::string_view letters) { return letters.find(letter) != letters.npos; }

}  // namespace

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

}  // namespace mapperd::mapctl
