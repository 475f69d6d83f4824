# No test reads or writes the user's tuned values.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT CLQ_TUNING_DIR=)

add_executable(list_programs ${CMAKE_CURRENT_LIST_DIR}/list_programs.c)
target_link_libraries(list_programs PRIVATE test_support)
