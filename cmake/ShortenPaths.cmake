# A script that keeps the builder's folders out of the file PTX: sources under ROOT become relative, and others bare.
file(READ "${PTX}" text)
string(REPLACE "\"${ROOT}/" "\"" text "${text}")
string(REGEX REPLACE "(\\.file[ \t]+[0-9]+[ \t]+\")/[^\"]*/" "\\1" text "${text}")
file(WRITE "${PTX}" "${text}")
