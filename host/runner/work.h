/* What a job reads and writes, and how far it has come. */
#ifndef CLQI_RUNNER_WORK_H
#define CLQI_RUNNER_WORK_H

#include "encode/error_stats.h"
#include "model/sink.h"
#include "runner/cut.h"

enum {
    CLQI_MAX_OUTPUTS = 24
};

typedef struct clqi_tensor_state {
    uint64_t total; /* values, or bytes if every output only copies it */
    uint64_t done;
    bool is_mine; /* in a team, this process writes it */
    /* The rest is kept at the first of a fused set. */
    float set_amax; /* negative until its survey begins */
    uint32_t running_surveys;
    bool is_survey_spoiled; /* an early tile failed, so the survey must be done again in its turn */
} clqi_tensor_state;

typedef struct clqi_work {
    const clqi_source *source;
    clqi_sink *sinks[CLQI_MAX_OUTPUTS];
    size_t sink_count;
    char *fingerprint;         /* what decides the bytes and is in no header, or NULL; the work frees it */
    clqi_tensor_state *states; /* one for each of the model's tensors */
    clqi_error_stats *errors;  /* see clqi_work_error() */
} clqi_work;

/* Needs the source and the sinks. */
clq_status clqi_work_start(clqi_work *work, clq_error *error);

/* Closes the sinks too. */
void clqi_work_free(clqi_work *work);

static inline clqi_error_stats *clqi_work_error(const clqi_work *work, size_t tensor, size_t output)
{
    return &work->errors[tensor * work->sink_count + output];
}

/* The cuts that suit the source and every output. */
clqi_cut clqi_work_cut(const clqi_work *work, size_t tensor, uint64_t tile_bytes, bool needs_whole_rows);

/* The share of `bytes` that the tensor's finished tiles stand for. */
uint64_t clqi_work_share(const clqi_work *work, size_t tensor, uint64_t bytes);

#endif
