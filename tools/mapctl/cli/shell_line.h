// A line that someone is typing into bash. Nothing in it is ever expanded or run.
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

  // Without their quotes, and without the files of redirections. The last is the one being typed.
  const std::vector<std::string>& words() const { return words_; }
  bool is_in_redirection() const { return is_in_redirection_; }

  // The completion that adds `rest` to the last word. None if it is inside quotes that would not
  // keep `rest` as it is.
  std::optional<std::string> Completion(std::string_view rest) const;

 private:
  void EndWord();

  std::vector<std::string> words_ = {""};
  bool is_in_word_ = false;
  bool is_in_redirection_ = false;
  char quote_ = 0;        // The one that is open.
  std::string replaced_;  // As it was typed.
};

}  // namespace mapperd::mapctl
