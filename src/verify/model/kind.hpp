// The kinds of finding. A policy decides which of them fail.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fields.hpp"

namespace warpvet::verify {

enum class Kind : std::uint8_t {
  wrong_value,
  wrong_shape,
  wrong_dtype,
  wrong_gradient,
  does_not_load,
  raises,
  crash,
  hang,
  memory_limit,
  output_flood,
  refusal,
  unchecked_shape,
  tf32,
  approximation,
  half_cast,
  half_total,
  drift,
  aliased_output,
  lost_nan,
  wrong_inf,
  new_nonfinite,
  nonfinite_swap,
  flush_to_zero,
  wrong_device,
  over_budget,
  tensor_memory,
  out_of_bounds,
  misaligned,
  unwritten,
  changed_input,
  wrong_stream,
  late_work,
  race,
  deadlock,
  departure,
  no_kernel,
  memoised,
  lazy_output,
  tampering,
  global_flags,
  unused_accept,
  wrong_tie,
  missing_weight,
  index_overflow,
};

struct KindInfo {
  enum Trait : std::uint8_t {
    warns = 1,       ///< By default.
    tolerance = 2,   ///< A threshold took part in the decision.
    passive = 4,     ///< Seen in passing on any probe, so it belongs to its owner and not to the gate that ran.
    shrinks = 8,     ///< It repeats reliably, and costs no process to see again.
    by_size = 16,    ///< A kernel that is right at the stated sizes may well have it at others.
    nonfinite = 32,  ///< The reference has NaN or Inf there.
  };

  Kind kind;
  std::string_view name;
  std::string_view owner;  ///< The gate whose contract it breaks wherever it is seen; empty if that depends.
  int traits;
  std::string_view headline;
  std::string_view help;

  bool is(Trait trait) const { return (traits & trait) != 0; }
};

const core::EnumNames& names_of(Kind any);
std::span<const KindInfo> all_kinds();
const KindInfo& info(Kind kind);
/// Throws UsageError, with the names that exist.
Kind kind_named(std::string_view name);

struct SourceLine {
  int number = 0;    ///< Zero if it is unknown.
  std::string file;  ///< Empty for the kernel's own text.
  std::string text;  ///< Only for another file. The judge must not open one that a kernel names.

  WARPVET_FIELDS(SourceLine, number, file, text)
};

/// One element of a result or of an input.
struct Element {
  std::string label;
  std::int64_t index = 0;  ///< In row-major order.

  void check() const {
    if (index < 0) throw core::Malformed("an index is negative");
  }

  WARPVET_FIELDS(Element, label, index)
};

/// One thing that one probe showed to be wrong.
struct Fault {
  Kind kind = Kind::wrong_value;
  std::string detail;
  SourceLine line;
  std::optional<Element> element;
  std::string lifted_by;   ///< A declaration under which it would be no fault.
  bool is_remote = false;  ///< It needs sizes so far past the stated ones that it fails only if its kind is denied.

  WARPVET_FIELDS(Fault, kind, detail, line, element, lifted_by, is_remote)
};

}  // namespace warpvet::verify
