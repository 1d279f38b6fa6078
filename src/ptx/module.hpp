// A PTX file with its names resolved. It says what was written; what an instruction means is not known here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpvet::ptx {

enum class Space : std::uint8_t { reg, param, local, shared, global, constant };

struct Operand {
  enum class Kind : std::uint8_t {
    integer,   ///< `bits`, in two's complement.
    float32,   ///< `bits`.
    float64,   ///< `bits`. A decimal literal is one too.
    reg,       ///< `index` into Function::registers.
    special,   ///< `name`, such as "%tid.x".
    local,     ///< `index` into Function::variables; `bits` is an offset.
    global,    ///< `index` into Module::variables; `bits` is an offset.
    function,  ///< `index` into Module::functions.
    label,     ///< `index` into Function::body, which may be its end.
    sink,      ///< `_`
    address,   ///< `[parts[0] + bits, parts[1], ...]`
    vector,    ///< `{parts...}`
    list,      ///< `(parts...)`, in a call.
    pair,      ///< `parts[0] | parts[1]`
  };

  Kind kind = Kind::integer;
  bool negated = false;
  std::uint32_t index = 0;
  std::uint64_t bits = 0;
  std::string name;
  std::vector<Operand> parts;
};

struct SourcePlace {
  int file = 0;  ///< A key of Module::files; zero if unknown.
  int line = 0;
};

struct Instruction {
  std::string opcode;
  std::vector<std::string> modifiers;  ///< Without their dots: "shared::cta", "f32".
  std::optional<Operand> guard;
  std::vector<Operand> operands;  ///< A `brx` has its index, and then the labels of its list.
  int line = 0;                   ///< In the PTX.
  SourcePlace source;             ///< The innermost, where code was inlined.
  SourcePlace caller;             ///< The innermost in the function's own file.

  bool has(std::string_view modifier) const { return std::ranges::count(modifiers, modifier) != 0; }
};

struct Variable {
  std::string name;
  Space space = Space::reg;
  std::string type;
  std::uint32_t element_bytes = 0;
  std::uint32_t alignment = 0;
  std::uint64_t count = 1;  ///< Of elements. Zero for an array whose length is set at launch.
  std::vector<Operand> initialiser;

  std::uint64_t bytes() const { return count * element_bytes; }
};

struct Register {
  std::string name;
  std::string type;
};

struct Function {
  std::string name;
  bool is_entry = false;
  bool is_defined = false;
  std::vector<Operand> returns;
  std::vector<Operand> parameters;
  std::map<std::string, std::vector<std::uint64_t>> directives;  ///< "reqntid" and the like.
  std::vector<Variable> variables;
  std::vector<Register> registers;  ///< Only those that are used.
  std::vector<Instruction> body;
};

struct Module {
  std::string version;
  std::string target;
  std::map<int, std::string> files;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

}  // namespace warpvet::ptx
