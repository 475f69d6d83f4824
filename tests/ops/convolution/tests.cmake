# The example links as a user's program would, and fails unless int8 comes close to float.
add_executable(example_int8_convolution ${PROJECT_SOURCE_DIR}/examples/int8_convolution.c)
target_link_libraries(example_int8_convolution PRIVATE clquant m)
add_test(NAME example_int8_convolution COMMAND example_int8_convolution)
file(APPEND ${CMAKE_CURRENT_BINARY_DIR}/names.txt "example_int8_convolution\n")
