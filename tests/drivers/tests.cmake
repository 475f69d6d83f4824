# The mock stands between clquant and the OpenCL loader: preloaded into the command, or linked into a test.
add_library(mock_driver SHARED ${CMAKE_CURRENT_LIST_DIR}/mock.c)
target_include_directories(mock_driver PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${OPENCL_INCLUDE_DIR})
target_link_libraries(mock_driver PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(mock_driver PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(drivers_traffic PRIVATE mock_driver)
foreach(test drivers_faults jobs_checkpoint_mpi)
  add_dependencies(${test} mock_driver)
  target_compile_definitions(${test} PRIVATE CLQ_MOCK_DRIVER="$<TARGET_FILE:mock_driver>")
endforeach()

# For ./dev gpu-kit.
add_executable(calibrate_generated ${PROJECT_SOURCE_DIR}/scripts/gpu_kit/calibrate_generated.c)
target_include_directories(calibrate_generated PRIVATE ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(calibrate_generated PRIVATE clquant_static)
