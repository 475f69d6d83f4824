/* The order of one process's tiles. */
#ifndef CLQI_JOBS_CHECKPOINT_SCHEDULE_H
#define CLQI_JOBS_CHECKPOINT_SCHEDULE_H

#include "jobs/checkpoint/tile.h"

/* The pass that finds the largest magnitude of layers that share a global scale. It comes just before the first of
 * them is encoded, while the second reading can still come from the page cache. */
typedef struct clqi_measurement {
    float largest;
    uint32_t running_tiles;
    bool has_begun;
} clqi_measurement;

typedef struct clqi_schedule {
    const clqi_job *job;
    uint64_t tile_bytes;
    bool *is_mine;                  /* for each shard */
    uint64_t *starts;               /* for each tensor, its first unit that is not yet in a tile */
    clqi_measurement *measurements; /* at the first of each fused set */
    size_t tensor;                  /* the next to encode */
    size_t measured;                /* the tensor being measured for it, or CLQI_NO_TENSOR */
    uint64_t measured_rows;
    uint64_t tile_count;    /* to encode */
    uint64_t largest_tile;  /* in bytes */
    uint64_t total_bytes;   /* of input */
    uint64_t resumed_bytes; /* of those */
} clqi_schedule;

/* Free it whatever comes. */
clq_status clqi_schedule_make(const clqi_job *job, uint64_t tile_bytes, clqi_schedule *schedule, clq_error *error);
void clqi_schedule_free(clqi_schedule *schedule);

typedef enum clqi_schedule_answer {
    CLQI_SCHEDULE_TILE,
    CLQI_SCHEDULE_WAIT, /* until a measuring tile is finished */
    CLQI_SCHEDULE_END,
} clqi_schedule_answer;

clqi_schedule_answer clqi_schedule_next(clqi_schedule *schedule, clqi_tile *tile);
void clqi_schedule_finish(clqi_schedule *schedule, const clqi_tile *tile);

#endif
