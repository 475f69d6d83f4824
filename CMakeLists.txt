cmake_minimum_required(VERSION 3.20)
project(clquant VERSION 0.1.0 DESCRIPTION "Neural network quantization on any OpenCL device" LANGUAGES C)

option(CLQUANT_TESTS "Build the tests (needs cmocka)" ON)
option(CLQUANT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A fused multiply-add in the reference would change its bits.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
                    -Wvla $<$<BOOL:${CLQUANT_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 CL_TARGET_OPENCL_VERSION=120)

include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS reference/*.c host/base/*.c host/runtime/*.c host/dispatch/*.c
     host/ops/*.c host/io/*.c host/model/*.c host/containers/*.c host/plan/*.c host/encode/*.c host/runner/*.c
     host/jobs/*.c)
add_library(clquant_objects OBJECT ${library_sources} ${CLQUANT_EMBEDDED_KERNELS})
target_include_directories(clquant_objects PRIVATE include host . kernels_cl ${OPENCL_INCLUDE_DIR})
target_compile_definitions(clquant_objects PRIVATE CLQI_VERSION="${PROJECT_VERSION}")
target_link_libraries(clquant_objects PRIVATE ${CLQUANT_DEPENDENCIES})

add_library(clquant SHARED $<TARGET_OBJECTS:clquant_objects>)
add_library(clquant_static STATIC $<TARGET_OBJECTS:clquant_objects>)
set_target_properties(clquant PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_library(clquant::clquant ALIAS clquant)
set_target_properties(clquant_static PROPERTIES OUTPUT_NAME clquant)
foreach(library clquant clquant_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${CLQUANT_DEPENDENCIES})
endforeach()

include(cmake/python_api.cmake)
add_custom_target(product DEPENDS clquant clquant_static python_api)

include(cmake/command.cmake)
include(cmake/mpi.cmake OPTIONAL)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(CLQUANT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
