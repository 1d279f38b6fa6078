# Writes OUTPUT, which defines sources_digest() of recurrence/plan/approval.hpp for the files in SOURCES.
set(digest "")
foreach(source IN LISTS SOURCES)
  file(SHA256 "${source}" own)
  string(SHA256 digest "${digest}${own}")
endforeach()
file(WRITE "${OUTPUT}" "namespace warpvet::recurrence { const char* sources_digest() { return \"${digest}\"; } }\n")
