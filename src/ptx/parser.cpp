#include "ptx/parser.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

#include "ptx/names.hpp"
#include "ptx/operands.hpp"

namespace warpvet::ptx {
namespace {

using Kind = Operand::Kind;
using enum Token::Kind;

constexpr std::size_t kMostText = 64 << 20;
constexpr std::size_t kMostDepth = 64;
constexpr std::size_t kMostBranchTargets = 4096;
constexpr std::uint64_t kMostElements = std::uint64_t{1} << 31;
constexpr std::uint64_t kMostInt = INT32_MAX;

const std::map<std::string_view, Space> kSpaces = {{".reg", Space::reg},       {".param", Space::param},
                                                   {".local", Space::local},   {".shared", Space::shared},
                                                   {".global", Space::global}, {".const", Space::constant}};
const std::map<std::string_view, std::uint32_t> kTypeBytes = {
    {"pred", 1}, {"b8", 1},   {"u8", 1},  {"s8", 1},  {"b16", 2},    {"u16", 2},  {"s16", 2},
    {"f16", 2},  {"bf16", 2}, {"b32", 4}, {"u32", 4}, {"s32", 4},    {"f32", 4},  {"f16x2", 4},
    {"b64", 8},  {"u64", 8},  {"s64", 8}, {"f64", 8}, {"bf16x2", 4}, {"b128", 16}};

std::vector<std::string> split_at_dots(std::string_view text) {
  std::vector<std::string> parts(1);
  for (const char c : text) c == '.' ? static_cast<void>(parts.emplace_back()) : parts.back().push_back(c);
  return parts;
}

/// Triton tells where code was inlined only in a comment: "// inner.py:9:4 @[ own.py:64:7 @[ own.py:92:8 ] ]".
int line_in_comment(std::string_view text) {
  text = text.substr(0, std::min(text.find('\n'), std::size_t{4096}));
  const std::size_t outermost = text.rfind("@[ ");
  if (outermost == std::string_view::npos) return 0;
  const std::string_view file = text.substr(outermost, text.find(':', outermost) + 1 - outermost);
  int line = 0;
  std::from_chars(text.data() + text.find(file) + file.size(), text.data() + text.size(), line);
  return std::max(line, 0);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), tokens_(text) {}

  Module parse() && {
    tokens_.expect(".version");
    module_.version = tokens_.expect(number, "a version").text;
    tokens_.expect(".target");
    module_.target = tokens_.expect(word, "a target").text;
    while (tokens_.accept(",")) tokens_.expect(word, "a target's option");
    if (tokens_.accept(".address_size")) tokens_.expect("64");
    while (tokens_.peek().kind != end) top_level();
    return std::move(module_);
  }

 private:
  void top_level() {
    if (annotation()) return;
    if (tokens_.accept(".section")) return skip_section();
    while (tokens_.accept(".visible") || tokens_.accept(".extern") || tokens_.accept(".weak") ||
           tokens_.accept(".common")) {
    }
    if (tokens_.peek().text == ".entry" || tokens_.peek().text == ".func") return function();
    const auto space = space_ahead();
    if (!space || *space == Space::reg || *space == Space::param) tokens_.fail("a function or a variable");
    Function none;
    declaration(none, module_.variables, Kind::global);
  }

  bool annotation() {
    if (tokens_.accept(".file")) {
      const auto index = static_cast<int>(tokens_.whole_number(kMostInt));
      const std::string_view path = tokens_.expect(string, "a file's name").text;
      module_.files[index] = path.substr(1, path.size() - 2);
      while (tokens_.accept(",")) tokens_.expect(number, "a number");
    } else if (tokens_.accept(".pragma")) {
      do {
        tokens_.expect(string, "a string");
      } while (tokens_.accept(","));
      tokens_.expect(";");
    } else if (tokens_.peek().text == ".loc") {
      location();
    } else {
      return false;
    }
    return true;
  }

  SourcePlace place() {
    const auto file = static_cast<int>(tokens_.whole_number(kMostInt));
    return {file, static_cast<int>(tokens_.whole_number(kMostInt))};
  }

  void location() {
    const Token directive = tokens_.take();
    source_ = place();
    if (caller_.file == 0 || caller_.file == source_.file) {
      caller_ = source_;
    } else if (const int line =
                   line_in_comment(text_.substr(static_cast<std::size_t>(directive.text.data() - text_.data())))) {
      caller_.line = line;
    }
    while (tokens_.peek().line == directive.line && tokens_.peek().kind != end) {
      if (tokens_.take().text != "inlined_at") continue;
      if (const SourcePlace outer = place(); outer.file == caller_.file && source_.file != caller_.file)
        caller_ = outer;
    }
  }

  /// Debugging data, of which `.loc` and `.file` already say all that is needed.
  void skip_section() {
    tokens_.expect(word, "a section's name");
    tokens_.expect("{");
    while (!tokens_.accept("}")) {
      if (tokens_.peek().kind == end) tokens_.fail("'}'");
      tokens_.take();
    }
  }

  std::optional<Space> space_ahead() const {
    const std::string_view text = tokens_.peek().text;
    const auto found = kSpaces.find(text.substr(0, text.find('.', 1)));
    return found == kSpaces.end() ? std::nullopt : std::optional(found->second);
  }

  /// The space, alignment and type, which inline assembly often writes with no blanks between.
  Variable attributes() {
    const auto space = space_ahead();
    if (!space) tokens_.fail("a declaration");
    Variable variable{.space = *space};
    bool pointee = false;
    while (tokens_.peek().is_directive()) {
      const Token token = tokens_.take();
      for (const std::string& part : split_at_dots(token.text.substr(1))) {
        if (part == "align") {
          const auto alignment = static_cast<std::uint32_t>(tokens_.whole_number(1 << 20));
          if (!std::has_single_bit(alignment)) throw ParseError(token.line, "an alignment is not a power of two");
          if (!pointee) variable.alignment = alignment;
        } else if (kTypeBytes.contains(part)) {
          variable.type = part;
          variable.element_bytes = kTypeBytes.at(part);
        } else if (part == "attribute") {
          for (const char* text : {"(", ".managed", ")"}) tokens_.expect(text);
        } else if (part == "ptr") {
          pointee = true;
        } else if (!kSpaces.contains("." + part)) {
          throw ParseError(token.line, "unsupported attribute '." + part.substr(0, 60) + "'");
        }
      }
    }
    if (variable.type.empty()) tokens_.fail("a type");
    variable.alignment = std::max(variable.alignment, variable.element_bytes);
    return variable;
  }

  std::string declarator(Variable variable, Function& function, std::vector<Variable>& owner, Kind kind) {
    const Token name = tokens_.expect(word, "a name");
    variable.name = name.text;
    if (variable.space == Space::reg) {
      std::optional<std::uint64_t> count;
      if (tokens_.accept("<")) {
        count = tokens_.whole_number(kMostInt);
        tokens_.expect(">");
      }
      names_.declare_registers(variable.name, variable.type, count, name.line);
      return variable.name;
    }
    while (tokens_.accept("[")) {
      variable.count *= tokens_.peek().text == "]" ? 0 : tokens_.whole_number(kMostElements);
      if (variable.count > kMostElements) throw ParseError(name.line, "an array has over 2^31 elements");
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) initialise(variable, function, name.line);
    names_.declare(variable.name, kind, owner.size(), name.line);
    return owner.emplace_back(std::move(variable)).name;
  }

  void initialise(Variable& variable, Function& function, int line) {
    Operand value = parse_operand(tokens_);
    names_.resolve(value, function, line);
    variable.initialiser = value.kind == Kind::vector ? std::move(value.parts) : std::vector{std::move(value)};
    if (std::ranges::any_of(variable.initialiser, [](const Operand& one) { return !one.parts.empty(); })) {
      throw ParseError(line, "unsupported nested initialiser");
    }
    if (variable.count == 0) variable.count = variable.initialiser.size();
    if (variable.initialiser.size() > variable.count) throw ParseError(line, "an initialiser is longer than its array");
  }

  void declaration(Function& function, std::vector<Variable>& owner, Kind kind) {
    const Variable common = attributes();
    do {
      declarator(common, function, owner, kind);
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  std::vector<Operand> parameters(Function& function) {
    std::vector<Operand> list;
    if (!tokens_.accept("(") || tokens_.accept(")")) return list;
    do {
      const int line = tokens_.peek().line;
      list.push_back(
          {.kind = Kind::special, .name = declarator(attributes(), function, function.variables, Kind::local)});
      names_.resolve(list.back(), function, line);
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  void function() {
    Function parsed{.is_entry = tokens_.take().text == ".entry"};
    names_.open();
    if (!parsed.is_entry) parsed.returns = parameters(parsed);
    const Token name = tokens_.expect(word, "a function's name");
    parsed.name = name.text;
    // It may have been declared already, and may call itself.
    const auto [known, is_new] = function_indices_.try_emplace(parsed.name, module_.functions.size());
    const std::size_t index = known->second;
    if (is_new) {
      names_.declare_function(parsed.name, index, name.line);
      module_.functions.emplace_back();
    }
    parsed.parameters = parameters(parsed);
    while (tokens_.peek().is_directive()) {
      if (annotation()) continue;
      std::vector<std::uint64_t>& values = parsed.directives[std::string(tokens_.take().text.substr(1))];
      while (tokens_.peek().kind == number || (!values.empty() && tokens_.accept(","))) {
        values.push_back(tokens_.whole_number(kMostInt));
      }
    }
    parsed.is_defined = !tokens_.accept(";");
    if (parsed.is_defined) body(parsed);
    names_.close(parsed);
    if (!module_.functions[index].is_defined) {
      module_.functions[index] = std::move(parsed);
    } else if (parsed.is_defined) {
      throw ParseError(name.line, "'" + parsed.name.substr(0, 60) + "' is defined twice");
    }
  }

  void body(Function& function) {
    source_ = caller_ = {};
    branch_lists_.clear();
    const std::size_t outside = names_.depth();
    if (tokens_.peek().text != "{") tokens_.fail("'{'");
    do {
      if (tokens_.peek().text == "{") {
        if (names_.depth() >= kMostDepth) tokens_.fail("blocks that are less deeply nested");
        tokens_.take();
        names_.open();
      } else if (tokens_.accept("}")) {
        names_.close(function);
      } else if (space_ahead()) {
        declaration(function, function.variables, Kind::local);
      } else if (!annotation() && !tokens_.accept(";")) {
        statement(function);
      }
    } while (names_.depth() > outside);
  }

  void statement(Function& function) {
    Instruction instruction{.line = tokens_.peek().line, .source = source_, .caller = caller_};
    if (tokens_.accept("@")) {
      names_.resolve(instruction.guard.emplace(parse_operand(tokens_)), function, instruction.line);
      if (instruction.guard->kind != Kind::reg || function.registers[instruction.guard->index].type != "pred") {
        throw ParseError(instruction.line, "a guard is not a predicate register");
      }
    }
    if (tokens_.peek().is_directive()) tokens_.fail("an instruction or a supported directive");
    const Token first = tokens_.expect(word, "an instruction");
    if (!instruction.guard && tokens_.accept(":")) {
      if (tokens_.accept(".callprototype") || tokens_.accept(".calltargets")) return call_targets(first);
      if (tokens_.accept(".branchtargets")) return branch_list(first.text);
      return names_.declare(std::string(first.text), Kind::label, function.body.size(), first.line);
    }
    std::string spelling(first.text);
    while (tokens_.peek().is_directive()) spelling += tokens_.take().text;
    instruction.modifiers = split_at_dots(spelling);
    instruction.opcode = instruction.modifiers.front();
    instruction.modifiers.erase(instruction.modifiers.begin());
    while (!tokens_.accept(";")) {
      if (!instruction.operands.empty() && !tokens_.accept(",")) tokens_.fail("',' or ';'");
      instruction.operands.push_back(parse_operand(tokens_));
    }

    Instruction& added = function.body.emplace_back(std::move(instruction));
    if (added.opcode == "bra") {
      if (added.operands.size() != 1 || added.operands[0].kind != Kind::special) {
        throw ParseError(added.line, "a branch needs one label");
      }
      return names_.expect_label(function, 0);
    }
    if (added.opcode == "brx") return indexed_branch(function, added);
    for (Operand& operand : added.operands) names_.resolve(operand, function, added.line);
  }

  /// What an indirect call may reach. Only the name is kept, so that the call can mention it.
  void call_targets(const Token& name) {
    names_.declare(std::string(name.text), Kind::label, 0, name.line);
    while (!tokens_.accept(";")) {
      if (tokens_.peek().kind == end) tokens_.fail("';'");
      tokens_.take();
    }
  }

  void branch_list(std::string_view name) {
    std::vector<Operand>& labels = branch_lists_[std::string(name)] = {};
    do {
      if (labels.size() == kMostBranchTargets) tokens_.fail("a shorter list of branch targets");
      labels.push_back({.kind = Kind::special, .name = std::string(tokens_.expect(word, "a label").text)});
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  void indexed_branch(Function& function, Instruction& branch) {
    const auto list =
        branch.operands.size() == 2 ? branch_lists_.extract(branch.operands[1].name) : BranchLists::node_type();
    if (list.empty()) throw ParseError(branch.line, "an indexed branch needs an index and its own list of targets");
    branch.operands.pop_back();
    names_.resolve(branch.operands[0], function, branch.line);
    for (const Operand& label : list.mapped()) {
      branch.operands.push_back(label);
      names_.expect_label(function, branch.operands.size() - 1);
    }
  }

  using BranchLists = std::unordered_map<std::string, std::vector<Operand>>;

  std::string_view text_;
  Tokens tokens_;
  BranchLists branch_lists_;
  Names names_;
  Module module_;
  std::unordered_map<std::string, std::size_t> function_indices_;
  SourcePlace source_;
  SourcePlace caller_;
};

}  // namespace

Module parse(std::string_view text) {
  if (text.size() > kMostText) throw ParseError(1, "the text is over the limit of 64 MiB");
  return Parser(text).parse();
}

}  // namespace warpvet::ptx
