# No test reads or writes the user's tuned values.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT CLQ_TUNING_DIR=)

# For ./dev kernels.
foreach(tool list_programs round_stored simulate)
  add_executable(${tool} ${CMAKE_CURRENT_LIST_DIR}/${tool}.c)
  target_link_libraries(${tool} PRIVATE test_support)
endforeach()
target_link_options(simulate PRIVATE LINKER:--wrap=clqi_program_build,--wrap=clqi_execute)
