# The Python package declares nothing itself: cffi reads the public headers, preprocessed into clquant_api.h.
file(GLOB public_headers CONFIGURE_DEPENDS include/clquant/*.h)
set(empty_headers ${PROJECT_BINARY_DIR}/empty_headers)
foreach(header stdbool.h stddef.h stdint.h)
  file(CONFIGURE OUTPUT ${empty_headers}/${header} CONTENT "")
endforeach()
add_custom_command(
  OUTPUT clquant_api.h
  COMMAND ${CMAKE_C_COMPILER} -E -P -nostdinc -DCLQ_API= -I ${empty_headers} -I ${PROJECT_SOURCE_DIR}/include
          ${PROJECT_SOURCE_DIR}/include/clquant/clquant.h -o clquant_api.h
  DEPENDS ${public_headers}
  COMMENT "Preprocessing the public headers for Python")
add_custom_target(python_api ALL DEPENDS clquant_api.h)
