# Another project, which uses the installed library from C and from C++.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)
find_package(clquant 0.1 REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

configure_file(main.c main.cpp COPYONLY)
add_executable(from_c main.c)
add_executable(from_cxx ${PROJECT_BINARY_DIR}/main.cpp)
target_link_libraries(from_c PRIVATE clquant::clquant)
target_link_libraries(from_cxx PRIVATE clquant::clquant)
