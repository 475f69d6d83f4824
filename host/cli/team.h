/* The processes that mpirun or srun started together. */
#ifndef CLI_TEAM_H
#define CLI_TEAM_H

#include "clquant/clquant.h"
#include "clquant/team.h"

/* Sets `team` to NULL for a process that was started alone. Call it before opening a context. Several processes of a
 * build without MPI are an error. */
clq_status cli_team_join(const clq_team **team, clq_error *error);

/* This process's number among the members on its machine; 0 before cli_team_join(), and for one started alone. */
uint64_t cli_team_local_rank(void);

/* Gives every member a failure if one has it, so that none waits for a member that cannot go on: call it with the
 * status of opening the context. */
clq_status cli_team_agree(clq_status status, clq_error *error);

/* Returns `status`. Every member calls it, once its work and its printing are done. Members other than rank 0 print no
 * results. */
clq_status cli_team_leave(clq_status status);

#endif
