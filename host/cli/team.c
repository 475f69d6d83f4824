/* The only file that knows MPI. */
#include "cli/team.h"

#include <limits.h>
#include <stdlib.h>

#include "cli/cli.h"

static int local_rank;

uint64_t cli_team_local_rank(void)
{
    return (uint64_t)local_rank;
}

/* MPI is started only under a launcher, since that takes longer than many a whole job. */
static long launched_processes(void)
{
    const char *count = getenv("OMPI_COMM_WORLD_SIZE");
    if (!count)
        count = getenv("PMI_SIZE");
    if (!count && getenv("PMIX_RANK"))
        count = getenv("SLURM_STEP_NUM_TASKS");
    return count ? strtol(count, NULL, 10) : 1;
}

#ifdef CLI_HAS_MPI
#include <mpi.h>
#include <time.h>

static clq_team world;

/* MPI_Bcast would spin on a core that another rank could use. */
static bool broadcast_piece(uint32_t root, void *data, int bytes)
{
    MPI_Request request;
    int is_done = 0;
    if (MPI_Ibcast(data, bytes, MPI_BYTE, (int)root, MPI_COMM_WORLD, &request) != MPI_SUCCESS)
        return false;
    while (MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

static bool broadcast(void *user, uint32_t root, void *data, uint64_t bytes)
{
    (void)user;
    for (uint64_t done = 0; done < bytes; done += INT_MAX) {
        if (!broadcast_piece(root, (char *)data + done, bytes - done < INT_MAX ? (int)(bytes - done) : INT_MAX))
            return false;
    }
    return true;
}

clq_status cli_team_join(const clq_team **team, clq_error *error)
{
    *team = NULL;
    const long launched = launched_processes();
    if (launched < 2)
        return CLQ_OK;
    int threading = 0, rank = 0, count = 0;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS)
        return CLI_FAIL(error, CLQ_IO_ERROR, "MPI did not start");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    world = (clq_team){.rank = (uint32_t)rank, .count = (uint32_t)count, .broadcast = broadcast};
    if (count != launched)
        return CLI_FAIL(error, CLQ_UNSUPPORTED,
                        "%ld processes were started, but MPI joined %d: use the launcher of the MPI that clquant was "
                        "built with, or srun --mpi=pmix",
                        launched, count);
    MPI_Comm machine;
    if (MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine) == MPI_SUCCESS) {
        MPI_Comm_rank(machine, &local_rank);
        MPI_Comm_free(&machine);
    }
    *team = &world;
    return CLQ_OK;
}

clq_status cli_team_agree(clq_status status, clq_error *error)
{
    int has_failed = status != CLQ_OK;
    if (world.count > 1)
        MPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return status == CLQ_OK && has_failed ? CLI_FAIL(error, CLQ_CANCELLED, "another process has failed") : status;
}

clq_status cli_team_leave(clq_status status)
{
    if (world.count)
        MPI_Finalize();
    return status;
}

#else

clq_status cli_team_join(const clq_team **team, clq_error *error)
{
    *team = NULL;
    if (launched_processes() > 1)
        return CLI_FAIL(error, CLQ_UNSUPPORTED,
                        "this is one of %ld processes, but clquant was built without MPI: build it with "
                        "-DCLQUANT_MPI=ON, or run one process",
                        launched_processes());
    return CLQ_OK;
}

clq_status cli_team_agree(clq_status status, clq_error *error)
{
    (void)error;
    return status;
}

clq_status cli_team_leave(clq_status status)
{
    return status;
}

#endif
