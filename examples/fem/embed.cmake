# cmake -DINPUT=FILE -P embed.cmake writes FILE.inc, which lists the file's bytes for a C array.
file(READ "${INPUT}" digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(WRITE "${INPUT}.inc" "${bytes}\n")
