#include "runner/team.h"

clq_status clqi_team_check(const clq_team *team, clq_error *error)
{
    if (team && (team->rank >= team->count || !team->broadcast))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a team needs a broadcast function, and a rank below its count");
    return CLQ_OK;
}

clq_status clqi_team_broadcast(const clq_team *team, uint32_t root, void *data, uint64_t bytes, clq_error *error)
{
    if (clqi_team_count(team) > 1 && !team->broadcast(team->user, root, data, bytes))
        return CLQI_FAIL(error, CLQ_IO_ERROR, "lost contact with the other processes");
    return CLQ_OK;
}

clq_status clqi_team_agree(const clq_team *team, clq_status status, clq_error *error)
{
    if (clqi_team_count(team) == 1)
        return status;
    for (uint32_t root = 0; root < team->count; root++) {
        clq_error outcome = {0};
        if (root == team->rank && status != CLQ_OK && error)
            outcome = *error;
        outcome.status = status;
        CLQI_TRY(clqi_team_broadcast(team, root, &outcome, sizeof outcome, error));
        if (outcome.status == CLQ_OK)
            continue;
        outcome.message[sizeof outcome.message - 1] = '\0';
        if (root == 0)
            return CLQI_FAIL(error, outcome.status, "%s", outcome.message);
        return CLQI_FAIL(error, outcome.status, "rank %u: %s", root, outcome.message);
    }
    return CLQ_OK;
}
