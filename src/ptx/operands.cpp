#include "ptx/operands.hpp"

#include <bit>
#include <charconv>

namespace warpvet::ptx {
namespace {

using Kind = Operand::Kind;

constexpr int kMostNesting = 8;

Operand parse_literal(Tokens& tokens) {
  const bool minus = tokens.accept("-");
  const Token token = tokens.expect(Token::Kind::number, "an operand");
  const std::string_view text = token.text;
  const int marker = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  const auto read = [&](std::string_view digits, auto value, auto... base) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
    if (error != std::errc() || end != digits.end()) throw ParseError(token.line, "a float is malformed");
    return std::bit_cast<std::uint64_t>(value);
  };

  Operand literal;
  if (marker == 'f' || marker == 'd') {
    if (text.size() != (marker == 'f' ? 10U : 18U))
      throw ParseError(token.line, "a float has the wrong number of digits");
    literal = {.kind = marker == 'f' ? Kind::float32 : Kind::float64,
               .bits = read(text.substr(2), std::uint64_t{}, 16)};
  } else if (marker != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    literal = {.kind = Kind::float64, .bits = read(text, 0.0)};
  } else {
    return {.bits = minus ? 0 - integer_value(token) : integer_value(token)};
  }
  if (minus) literal.bits ^= std::uint64_t{1} << (literal.kind == Kind::float32 ? 31 : 63);
  return literal;
}

std::uint64_t parse_offset(Tokens& tokens) {
  std::uint64_t offset = 0;
  while (tokens.accept("+") || tokens.peek().text == "-") {
    const int line = tokens.peek().line;
    const Operand term = parse_literal(tokens);
    if (term.kind != Kind::integer) throw ParseError(line, "an offset is not an integer");
    offset += term.bits;
  }
  return offset;
}

Operand parse(Tokens& tokens, int depth);

Operand parse_group(Tokens& tokens, Kind kind, std::string_view closing, int depth) {
  if (depth >= kMostNesting) tokens.fail("an operand that is less deeply nested");
  Operand group{.kind = kind};
  if (kind == Kind::list && tokens.accept(closing)) return group;
  do {
    group.parts.push_back(parse(tokens, depth + 1));
  } while (tokens.accept(","));
  tokens.expect(closing);
  if (kind == Kind::address && group.parts[0].kind == Kind::special) std::swap(group.bits, group.parts[0].bits);
  return group;
}

Operand parse_name(Tokens& tokens) {
  const bool negated = tokens.accept("!");
  const std::string name(tokens.expect(Token::Kind::word, "a name").text);
  // Every address of a variable in global or constant memory is generic already.
  if (name == "generic" && tokens.accept("(")) {
    const std::string variable(tokens.expect(Token::Kind::word, "a name").text);
    tokens.expect(")");
    return {.kind = Kind::special, .bits = parse_offset(tokens), .name = variable};
  }
  if (name == "_") return {.kind = Kind::sink};
  return {.kind = Kind::special, .negated = negated, .bits = parse_offset(tokens), .name = name};
}

Operand parse(Tokens& tokens, int depth) {
  if (tokens.accept("[")) return parse_group(tokens, Kind::address, "]", depth);
  if (tokens.accept("{")) return parse_group(tokens, Kind::vector, "}", depth);
  if (tokens.accept("(")) return parse_group(tokens, Kind::list, ")", depth);
  if (tokens.peek().kind != Token::Kind::word && tokens.peek().text != "!") {
    Operand literal = parse_literal(tokens);
    if (literal.kind == Kind::integer) literal.bits += parse_offset(tokens);
    return literal;
  }
  Operand first = parse_name(tokens);
  if (!tokens.accept("|")) return first;
  return {.kind = Kind::pair, .parts = {std::move(first), parse_name(tokens)}};
}

}  // namespace

Operand parse_operand(Tokens& tokens) { return parse(tokens, 0); }

}  // namespace warpvet::ptx
