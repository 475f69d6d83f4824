# MPI is optional, and only the command links it.
option(CLQUANT_MPI "Let mpirun divide the command's jobs between machines" OFF)

if(CLQUANT_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  target_compile_definitions(clquant_command PRIVATE CLI_HAS_MPI)
  target_link_libraries(clquant_command PRIVATE MPI::MPI_C)
endif()
