#pragma once

#include <unordered_map>

#include "ptx/module.hpp"

namespace warpvet::ptx {

/// The nested scopes of a module. Inline assembly declares the same register and label in block after block.
class Names {
 public:
  void open() { scopes_.emplace_back(); }
  /// Resolves the branches to this scope's labels, and hands the others to the scope round it.
  void close(Function& function);
  std::size_t depth() const { return scopes_.size(); }

  void declare(const std::string& name, Operand::Kind kind, std::size_t index, int line);
  /// In the module's scope, whichever is open.
  void declare_function(const std::string& name, std::size_t index, int line);
  /// `count` is that of `%r<count>`, and empty for a single register.
  void declare_registers(const std::string& name, const std::string& type, std::optional<std::uint64_t> count,
                         int line);

  /// Throws ParseError for a name that is not declared.
  void resolve(Operand& operand, Function& function, int line);
  /// For an operand of the function's last instruction. Its label may come later.
  void expect_label(const Function& function, std::size_t operand) {
    scopes_.back().branches.emplace_back(function.body.size() - 1, operand);
  }

 private:
  struct Registers {
    std::string type;
    std::optional<std::uint64_t> count;
  };

  struct Scope {
    std::unordered_map<std::string, std::pair<Operand::Kind, std::uint32_t>> known;
    std::unordered_map<std::string, Registers> registers;
    std::vector<std::pair<std::size_t, std::size_t>> branches;
  };

  static const Registers* find_registers(const Scope& scope, const std::string& name);

  std::vector<Scope> scopes_{1};
};

}  // namespace warpvet::ptx
