/* Dividing a dataset between processes, and adding up what they saw. */
#include <inttypes.h>
#include <stdlib.h>

#include "jobs/calibration/stream.h"
#include "runner/team.h"

/* Members that saw different files would count some twice and others never. */
static clq_status check_same_samples(const clq_dataset *dataset, const clq_team *team, clq_error *error)
{
    uint64_t own[2] = {dataset->info.samples, 0};
    for (uint64_t i = 0; i < dataset->info.samples; i++)
        own[1] = own[1] * 1000003 + dataset->samples[i].bytes;
    uint64_t first[2] = {own[0], own[1]};
    CLQI_TRY(clqi_team_broadcast(team, 0, first, sizeof first, error));
    if (first[0] != own[0] || first[1] != own[1])
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "rank %" PRIu32 " finds other samples than rank 0; they must share them",
                         clqi_team_rank(team));
    return CLQ_OK;
}

/* Sends the state of the member `root` to the others, which add it to `total`. */
static clq_status add_member(clq_calibrator *total, const clq_team *team, uint32_t root, void *own, uint64_t bytes,
                             clq_error *error)
{
    const bool is_sender = team->rank == root;
    CLQI_TRY(clqi_team_broadcast(team, root, &bytes, sizeof bytes, error));
    void *received = is_sender ? NULL : malloc(bytes);
    clq_calibrator *other = NULL;
    clq_status status = clqi_team_agree(team, is_sender || received ? CLQ_OK : CLQI_OUT_OF_MEMORY(error), error);
    if (status == CLQ_OK)
        status = clqi_team_broadcast(team, root, is_sender ? own : received, bytes, error);
    if (status == CLQ_OK && !is_sender)
        status = clq_calibrator_deserialize(total->context, received, bytes, &other, error);
    if (status == CLQ_OK && !is_sender)
        status = clqi_calibrator_absorb(total, other, error);
    clq_calibrator_destroy(other);
    free(received);
    return clqi_team_agree(team, status, error);
}

static clq_status reduce(clq_calibrator *seen, const clq_team *team, clq_error *error)
{
    void *own = NULL;
    size_t bytes = 0;
    clq_status status = clqi_team_agree(team, clqi_calibrator_state(seen, &own, &bytes, error), error);
    for (uint32_t root = 0; root < team->count && status == CLQ_OK; root++)
        status = add_member(seen, team, root, own, bytes, error);
    free(own);
    return status;
}

clq_status clq_calibrator_observe_dataset(clq_calibrator *calibrator, const clq_dataset *dataset, const clq_team *team,
                                          clq_error *error)
{
    if (!calibrator || !dataset)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "observing a dataset needs a calibrator and a dataset");
    CLQI_TRY(clqi_team_check(team, error));
    CLQI_TRY(clqi_team_agree(team, check_same_samples(dataset, team, error), error));
    clq_calibrator *seen = NULL;
    clq_status status = clq_calibrator_create(calibrator->context, &calibrator->options, &seen, error);
    if (status == CLQ_OK)
        status = clqi_observe_share(seen, dataset, clqi_team_rank(team), clqi_team_count(team), error);
    status = clqi_team_agree(team, status, error);
    if (status == CLQ_OK && clqi_team_count(team) > 1)
        status = reduce(seen, team, error);
    if (status == CLQ_OK)
        status = clqi_calibrator_absorb(calibrator, seen, error);
    clq_calibrator_destroy(seen);
    return status;
}
