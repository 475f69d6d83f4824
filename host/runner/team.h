/* Collective steps. A NULL team is one process alone. */
#ifndef CLQI_RUNNER_TEAM_H
#define CLQI_RUNNER_TEAM_H

#include "base/error.h"
#include "clquant/team.h"

static inline uint32_t clqi_team_rank(const clq_team *team)
{
    return team ? team->rank : 0;
}

static inline uint32_t clqi_team_count(const clq_team *team)
{
    return team ? team->count : 1;
}

clq_status clqi_team_check(const clq_team *team, clq_error *error);
clq_status clqi_team_broadcast(const clq_team *team, uint32_t root, void *data, uint64_t bytes, clq_error *error);

/* Waits for every member, and gives all of them the status and message of the lowest rank that failed. Call it before
 * each other collective step, so that a member that failed leaves nobody waiting. */
clq_status clqi_team_agree(const clq_team *team, clq_status status, clq_error *error);

#endif
