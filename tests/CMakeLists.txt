# Each FOLDER/test_NAME.c is a cmocka program, named FOLDER_NAME. It can see the library's internals.
pkg_check_modules(Cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . .. ../host ../kernels_cl ${OPENCL_INCLUDE_DIR})
target_compile_definitions(test_support PUBLIC CLQ_COMMAND="${PROJECT_BINARY_DIR}/clquant"
                                               CLQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC clquant_static PkgConfig::Cmocka ${CLQUANT_DEPENDENCIES})

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
set(names "")
foreach(source ${test_sources})
  string(REGEX REPLACE "/(test_)?" "_" name ${source})
  string(REGEX REPLACE "\\.c$" "" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
  string(APPEND names "${name}\n")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/names.txt "${names}")

# A folder whose tests need more than that says so in its own tests.cmake.
file(GLOB_RECURSE additions CONFIGURE_DEPENDS tests.cmake)
foreach(addition ${additions})
  include(${addition})
endforeach()
