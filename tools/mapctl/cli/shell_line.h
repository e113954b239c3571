// Splits a line that someone is typing into bash, for completion. Nothing in it is expanded or run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mapperd::mapctl {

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

}  // namespace mapperd::mapctl
