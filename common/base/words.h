// Lists of strings, and their conversion to and from separated text, shell words and argv.
// Header-only, since libmapclient, its integrations and mapctl all use it, and are linked
// separately.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace mapclient {

using Words = std::vector<std::string>;

// Splits `text` at any of the characters in `separators`, and leaves out empty pieces.
inline Words Split(std::string_view text, std::string_view separators) {
  Words pieces;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (end > begin) pieces.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

// Joins `words` with commas.
inline std::string Join(const Words& words) {
  std::string list;
  for (const std::string& word : words) list.append(list.empty() ? "" : ",").append(word);
  return list;
}

// Quotes `text`, so that sh reads it as one word.
inline std::string ShellWord(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + '\'';
}

// Copies a list that ends with a null, as argv does. A null `list` gives no words.
inline Words FromArgv(const char* const* list) {
  Words words;
  while (list && *list) words.emplace_back(*list++);
  return words;
}

// Returns a list that ends with a null, and points into `words`.
inline std::vector<char*> ToArgv(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

}  // namespace mapclient
