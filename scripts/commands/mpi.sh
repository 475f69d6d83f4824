# mpi                   build the command with MPI, as build/mpi/clquant, and run the tests that need it
command -v mpicc >/dev/null && command -v mpirun >/dev/null || need_packages libmpich-dev mpich
CLQUANT_CMAKE_FLAGS="${CLQUANT_CMAKE_FLAGS:-} -DCLQUANT_MPI=ON -DCLQUANT_TESTS=OFF" BUILD=$BUILD/mpi build clquant_command

# Open MPI refuses root and more ranks than cores unless it is told otherwise.
CLQ_MPIRUN=mpirun CLQ_MPI_COMMAND=$BUILD/mpi/clquant OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "$ROOT/dev" test '_mpi$'
