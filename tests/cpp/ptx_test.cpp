#include <bit>
#include <fstream>
#include <random>
#include <sstream>

#include "ptx_checks.hpp"
#include "support.hpp"

namespace warpvet::ptx {
namespace {

using Kind = Operand::Kind;

std::string read(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<Instruction> body_of(const std::string& text) {
  return parse(".version 8.8\n.target sm_90a\n.entry k() {\n.reg .b32 %r<2>;\n" + text + "\n}").functions.at(0).body;
}

std::string error_in(const std::string& body) {
  try {
    body_of(body);
  } catch (const ParseError& error) {
    return error.what();
  }
  return "none";
}

TEST(Ptx, ReadsDeclarations) {
  const Module module = parse(read(WARPVET_SAMPLE_PTX));
  EXPECT_EQ(module.target, "sm_90a");
  EXPECT_EQ(module.files.at(1), "sample.py");
  EXPECT_EQ(module.variables.at(0).count, 0);
  EXPECT_EQ(module.variables.at(1).bytes(), 16);
  EXPECT_EQ(module.variables.at(1).initialiser.at(1).bits, ~std::uint64_t{1});
  EXPECT_FALSE(module.functions.at(0).is_defined);
  const Function& kernel = module.functions.at(1);
  EXPECT_EQ(kernel.directives.at("reqntid"), (std::vector<std::uint64_t>{128, 1}));
  EXPECT_EQ(kernel.variables.at(0).alignment, 8);
  EXPECT_EQ(kernel.variables.at(1).alignment, 64);
  EXPECT_EQ(kernel.registers.size(), 6);
}

TEST(Ptx, ReadsOperands) {
  const std::vector<Instruction> body = parse(read(WARPVET_SAMPLE_PTX)).functions.at(1).body;
  EXPECT_TRUE(body.at(0).line == 14 && body[0].source.line == 14 && body[0].operands.at(1).name == "%tid.x");
  EXPECT_EQ(body.at(1).modifiers, (std::vector<std::string>{"shared::cta", "v2", "b32"}));
  EXPECT_EQ(body[1].operands.at(0).parts.at(1).kind, Kind::sink);
  EXPECT_EQ(static_cast<std::int64_t>(body[1].operands.at(1).bits), -8);
  EXPECT_EQ(body[1].operands[1].parts.at(0).kind, Kind::global);
  EXPECT_EQ(body.at(2).operands.at(1).bits, std::bit_cast<std::uint32_t>(1.0F));
  EXPECT_EQ(body[2].operands.at(2).bits, std::bit_cast<std::uint64_t>(-0.15));
  EXPECT_EQ(body.at(3).operands.at(0).kind, Kind::pair);
  EXPECT_EQ(body.at(8).operands.at(1).kind, Kind::function);
  EXPECT_EQ(body.at(9).operands.at(0).parts.at(1).kind, Kind::vector);
}

TEST(Ptx, EachBlockHasItsOwnRegistersAndLabels) {
  const std::vector<Instruction> body = parse(read(WARPVET_SAMPLE_PTX)).functions.at(1).body;
  EXPECT_EQ(body.at(5).operands.at(0).index, 4);
  EXPECT_EQ(body.at(6).operands.at(0).index, 10);
  EXPECT_EQ(body.at(7).operands.at(0).index, 6);
  EXPECT_TRUE(body[5].guard.value().negated);
  EXPECT_NE(body[5].guard.value().index, body[6].guard.value().index);
}

TEST(Ptx, AnIndexedBranchHasTheLabelsOfItsList) {
  const std::string list = "list: .branchtargets last, first;\n";
  const std::vector<Operand> operands =
      body_of("first: ret;\n" + list + "brx.idx %r0, list;\nlast: ret;").at(1).operands;
  ASSERT_EQ(operands.size(), 3);
  EXPECT_EQ(operands[0].kind, Kind::reg);
  EXPECT_EQ(std::tuple(operands[1].kind, operands[1].index, operands[2].index), std::tuple(Kind::label, 2, 0));
  EXPECT_EQ(error_in("first:\n" + list + "brx.idx %r0, list;"), "line 7: there is no label 'last'");
  EXPECT_TRUE(error_in("brx.idx %r0, list;").starts_with("line 5: "));
}

TEST(Ptx, InlinedCodeKnowsItsCaller) {
  const std::vector<Instruction> body = body_of(
      ".loc 1 10 0\nret;\n"
      ".loc 2 70 0, function_name $L__name, inlined_at 1 11 5\nret;\n"
      ".loc 2 80 0 // library.py:80:4 @[ own.py:12:7 @[ own.py:30:8 ] ]\nret;\n"
      ".loc 1 13 0\nret;");
  std::vector<std::array<int, 4>> places;
  places.reserve(body.size());
  for (const Instruction& one : body)
    places.push_back({one.source.file, one.source.line, one.caller.file, one.caller.line});
  EXPECT_EQ(places, (decltype(places){{1, 10, 1, 10}, {2, 70, 1, 11}, {2, 80, 1, 12}, {1, 13, 1, 13}}));
}

TEST(Ptx, AllOfAnInlineAsmIsAtOneLineOfTheSource) {
  const std::vector<Instruction> body = body_of(
      ".loc 1 14 9\n// begin inline asm\n.loc\t1 14 9\n.local .b32 own;\nret;\n.loc\t1 15 9\nret;\n// end inline asm\n"
      ".loc\t1 20 0\nret;");
  ASSERT_EQ(body.size(), 3);
  EXPECT_EQ(body[1].source.line, 14);
  EXPECT_EQ(body[2].source.line, 20);
}

TEST(Ptx, ErrorsNameTheirLine) {
  EXPECT_EQ(error_in("mov.b32 %r0, %r1;"), "none");
  EXPECT_EQ(error_in("mov.b32 %r0, %r2;"), "line 5: '%r2' is not declared");
  EXPECT_EQ(error_in("\nbra away;"), "line 6: there is no label 'away'");
  EXPECT_EQ(error_in("mov.b32 %r0, 1\nret;"), "line 6: expected ',' or ';', found 'ret'");
  EXPECT_EQ(error_in("@%r0 ret;"), "line 5: a guard is not a predicate register");
  EXPECT_EQ(error_in("mov.b32 %r0, 99999999999999999999;"), "line 5: '99999999999999999999' is not a 64-bit integer");
  EXPECT_NE(error_in(std::string(100'000, '{')).find("less deeply nested"), std::string::npos);
}

TEST(Ptx, ReadsWhatNvccEmits) {
#ifdef WARPVET_KERNELS_PTX
  const Module module = parse(read(WARPVET_KERNELS_PTX));
  EXPECT_EQ(std::ranges::count(module.functions, true, &Function::is_entry), 7);
  EXPECT_TRUE(testing::is_whole(module));
#else
  GTEST_SKIP() << "needs nvcc";
#endif
}

TEST(Ptx, AKernelThatIsCutShortIsRefused) {
  const std::string text = read(WARPVET_SAMPLE_PTX);
  for (std::size_t length = text.find(".entry") + 1; length <= text.find("}\n.file"); ++length) {
    EXPECT_THROW(parse(text.substr(0, length)), ParseError) << length;
  }
}

TEST(Ptx, DamagedTextIsRefusedOrWhole) {
  const std::string text = read(WARPVET_SAMPLE_PTX);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 10'000; ++round) {
    std::string damaged = text;
    damaged.replace(random() % text.size(), random() % 8, text.substr(random() % text.size(), random() % 8));
    try {
      ASSERT_TRUE(testing::is_whole(parse(damaged))) << damaged;
    } catch (const ParseError& error) {
      ASSERT_LE(error.line, std::ranges::count(damaged, '\n') + 1);
      ++refused;
    }
  }
  EXPECT_GT(refused, 5'000);
}

}  // namespace
}  // namespace warpvet::ptx
