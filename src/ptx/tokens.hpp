#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/error.hpp"

namespace warpvet::ptx {

struct ParseError : core::Malformed {
  ParseError(int at, const std::string& what) : Malformed("line " + std::to_string(at) + ": " + what), line(at) {}
  int line;
};

struct Token {
  /// A word keeps its dots, so "ld.shared::cta.f32", "%tid.x" and ".reg" are one each.
  enum class Kind : std::uint8_t { word, number, string, mark, end };

  Kind kind = Kind::end;
  std::string_view text;
  int line = 1;

  bool is_directive() const { return kind == Kind::word && text.starts_with('.'); }
};

/// Reads tokens one ahead. Every method throws ParseError.
class Tokens {
 public:
  explicit Tokens(std::string_view text);

  const Token& peek() const { return next_; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect(Token::Kind kind, const char* what);
  std::uint64_t whole_number(std::uint64_t most);
  [[noreturn]] void fail(const std::string& expected) const;

 private:
  void skip_blanks();
  std::size_t word_length() const;

  std::string_view rest_;
  int line_ = 1;
  bool in_inline_asm_ = false;
  Token next_;
};

/// Decimal, hexadecimal, octal or binary.
std::uint64_t integer_value(const Token& token);

}  // namespace warpvet::ptx
