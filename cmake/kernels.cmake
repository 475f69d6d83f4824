# Embeds every kernel in the library.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels_cl/*.cl kernels_cl/*.h)
set(CLQUANT_EMBEDDED_KERNELS ${PROJECT_BINARY_DIR}/embedded_kernels.c)
add_custom_command(
  OUTPUT ${CLQUANT_EMBEDDED_KERNELS}
  COMMAND ${CMAKE_COMMAND} -DKERNELS=${PROJECT_SOURCE_DIR}/kernels_cl -DOUTPUT=${CLQUANT_EMBEDDED_KERNELS}
          -P ${CMAKE_CURRENT_LIST_DIR}/embed_kernels.cmake
  DEPENDS ${kernel_files} ${CMAKE_CURRENT_LIST_DIR}/embed_kernels.cmake
  COMMENT "Embedding kernels")
