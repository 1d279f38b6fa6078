#pragma once

#include <cctype>
#include <random>
#include <string>
#include <vector>

namespace warpvet::testing {

/// One word gives way to another that starts alike, so that most of the damage gets past the parser.
inline std::string with_a_word_changed(std::string_view text, std::mt19937& random) {
  const auto is_inner = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == ':'; };
  std::vector<std::string_view> words;
  for (std::size_t start = 0, end = 1; start < text.size(); start = end++) {
    if (!is_inner(text[start]) && text[start] != '%' && text[start] != '.') continue;
    while (end < text.size() && is_inner(text[end])) ++end;
    words.push_back(text.substr(start, end - start));
  }
  if (words.empty()) return std::string(text);
  const auto sort_of = [](std::string_view word) { return word[0] >= '0' && word[0] <= '9' ? '0' : word[0]; };
  const std::string_view old = words[random() % words.size()];
  words.insert(words.end(), {"0", "-1", "-16", "64", "32768", "2147483647", "4294967296", ".b8", ".u16", ".s64", ".f16",
                             ".f64", ".pred", ".v4", ".local", ".param"});
  std::erase_if(words, [&](std::string_view word) { return (word[0] == '-' ? '0' : sort_of(word)) != sort_of(old); });
  return std::string(text).replace(old.data() - text.data(), old.size(), words[random() % words.size()]);
}

}  // namespace warpvet::testing
