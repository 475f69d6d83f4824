# A script that writes every kernel and header under KERNELS to OUTPUT, as a C table.
cmake_minimum_required(VERSION 3.20)

file(GLOB_RECURSE names RELATIVE ${KERNELS} ${KERNELS}/*.cl ${KERNELS}/*.h)
set(arrays "")
set(rows "")
foreach(name ${names})
  file(READ ${KERNELS}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(MAKE_C_IDENTIFIER ${name} identifier)
  string(APPEND arrays "static const unsigned char ${identifier}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", (const char *)${identifier}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"runtime/sources.h\"\n${arrays}const clqi_kernel_source clqi_kernel_sources[] = {\n${rows}    {0, 0},\n};\n")
