# A script that finishes the file PTX as OUTPUT.
file(READ "${PTX}" text)

# The builder's folders stay out of it: sources under ROOT become relative, and others bare.
string(REPLACE "\"${ROOT}/" "\"" text "${text}")
string(REGEX REPLACE "(\\.file[ \t]+[0-9]+[ \t]+\")/[^\"]*/" "\\1" text "${text}")

# As src/recurrence/math/member.cuh explains.
if(OUTPUT MATCHES "_f16")
  string(REPLACE ".bf16" ".f16" text "${text}")
  string(REGEX REPLACE "/\\* is_bf16 \\*/ mov.b32 ([^,]+), 1;" "mov.b32 \\1, 0;" text "${text}")
  string(REGEX REPLACE "/\\* unpack \\*/ shl.b32 ([^,]+), ([^,]+), 16; and.b32 ([^,]+),[^;]+;"
         "{ .reg .b16 low, high; mov.b32 {low, high}, \\2; cvt.f32.f16 \\1, low; cvt.f32.f16 \\3, high; }"
         text "${text}")
  if(text MATCHES "/\\* (is_bf16|unpack) \\*/")
    message(FATAL_ERROR "${PTX} has a line for bfloat16 that was not replaced: ${CMAKE_MATCH_0}")
  endif()
endif()
file(WRITE "${OUTPUT}" "${text}")
