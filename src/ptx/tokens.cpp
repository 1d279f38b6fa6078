#include "ptx/tokens.hpp"

#include <algorithm>
#include <charconv>

namespace warpvet::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Tokens::Tokens(std::string_view text) : rest_(text) { take(); }

void Tokens::skip_blanks() {
  while (!rest_.empty()) {
    std::size_t length = std::string_view(" \t\r\n").find(rest_[0]) != std::string_view::npos ? 1 : 0;
    if (rest_.starts_with("// begin inline asm")) in_inline_asm_ = true;
    if (rest_.starts_with("// end inline asm")) in_inline_asm_ = false;
    // Triton 3.9's LLVM numbers the lines of an inline asm as if they were the source's next ones.
    const bool is_false_place = in_inline_asm_ && (rest_.starts_with(".loc\t") || rest_.starts_with(".loc "));
    if (rest_.starts_with("//") || is_false_place) length = std::min(rest_.find('\n'), rest_.size());
    if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) throw ParseError(line_, "a comment is never closed");
      length += 2;
    }
    if (length == 0) return;
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }
}

std::size_t Tokens::word_length() const {
  const bool decimal = is_digit(rest_[0]) && !(rest_.size() > 1 && rest_[0] == '0' && is_letter(rest_[1]));
  std::size_t length = 1;
  while (length < rest_.size()) {
    const char c = rest_[length];
    const bool exponent_sign = decimal && (c == '-' || c == '+') && (rest_[length - 1] | 0x20) == 'e';
    if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_letter(c) || is_digit(c) || c == '.' || exponent_sign) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

Token Tokens::take() {
  const Token taken = next_;
  skip_blanks();
  Token::Kind kind = Token::Kind::mark;
  std::size_t length = 1;
  if (rest_.empty()) {
    kind = Token::Kind::end;
    length = 0;
  } else if (is_digit(rest_[0]) || is_letter(rest_[0]) || rest_[0] == '.' || rest_[0] == '%') {
    kind = is_digit(rest_[0]) ? Token::Kind::number : Token::Kind::word;
    length = word_length();
  } else if (rest_[0] == '"') {
    kind = Token::Kind::string;
    length = rest_.find_first_of("\"\n", 1);
    if (length == std::string_view::npos || rest_[length] != '"') throw ParseError(line_, "a string is never closed");
    ++length;
  } else if (rest_[0] < '!' || rest_[0] > '~') {
    throw ParseError(line_, "a byte that is not text: " + std::to_string(static_cast<unsigned char>(rest_[0])));
  }
  next_ = {kind, rest_.substr(0, length), line_};
  rest_.remove_prefix(length);
  return taken;
}

bool Tokens::accept(std::string_view text) {
  if (next_.text != text) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) fail("'" + std::string(text) + "'");
}

Token Tokens::expect(Token::Kind kind, const char* what) {
  if (next_.kind != kind) fail(what);
  return take();
}

std::uint64_t Tokens::whole_number(std::uint64_t most) {
  if (next_.kind != Token::Kind::number || integer_value(next_) > most) fail("a number up to " + std::to_string(most));
  return integer_value(take());
}

void Tokens::fail(const std::string& expected) const {
  const std::string shown =
      next_.kind == Token::Kind::string ? "a string" : "'" + std::string(next_.text.substr(0, 60)) + "'";
  throw ParseError(next_.line,
                   "expected " + expected + ", found " + (next_.kind == Token::Kind::end ? "the end" : shown));
}

std::uint64_t integer_value(const Token& token) {
  std::string_view digits = token.text;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    const int marker = digits[1] | 0x20;
    base = marker == 'x' ? 16 : marker == 'b' ? 2 : 8;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) {
    throw ParseError(token.line, "'" + std::string(token.text.substr(0, 60)) + "' is not a 64-bit integer");
  }
  return value;
}

}  // namespace warpvet::ptx
