# A script that compresses the file PTX to OUTPUT. A higher level would save little, and take several times as long.
file(ARCHIVE_CREATE OUTPUT "${OUTPUT}" PATHS "${PTX}" FORMAT raw COMPRESSION XZ COMPRESSION_LEVEL 3)
