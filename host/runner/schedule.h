/* The order of one run's tiles. A scale that spans several tiles needs their extremes, so a survey comes just before
 * they are encoded, while the second reading can still come from the page cache. Workers that would wait for
 * a survey to end survey the next fused sets instead. */
#ifndef CLQI_RUNNER_SCHEDULE_H
#define CLQI_RUNNER_SCHEDULE_H

#include "runner/work.h"

/* A tile, with what its worker is told and what it finds. */
typedef struct clqi_task {
    clqi_tile tile;
    clqi_cut cut;
    bool surveys;      /* it only finds `extremes` */
    bool is_early;     /* it surveys before its set's turn, so its failure need not be the first in the model */
    size_t fused_set;  /* that it surveys, by its first tensor; CLQI_NO_TENSOR for a span */
    float extremes[2]; /* the least and the greatest, which any other task is given for its span */
    float set_amax;
    uint64_t written_bytes;
    clqi_error_stats errors[CLQI_MAX_OUTPUTS];
} clqi_task;

/* The caller sets the first five fields, and zeroes the rest. */
typedef struct clqi_schedule {
    clqi_work *work;
    const size_t *tensors; /* each has work left */
    size_t count;
    uint64_t tile_bytes;
    bool needs_whole_rows;

    size_t position;                   /* in `tensors` */
    bool has_begun;                    /* that tensor */
    uint64_t next;                     /* value of it */
    size_t lookout;                    /* in `tensors`: the sets before it have begun their surveys */
    clqi_tile set_survey, span_survey; /* what is left to survey of one tensor */
    bool is_set_survey_early;
    uint32_t running_span_surveys;
    uint64_t span_end;
    float span_extremes[2];
} clqi_schedule;

typedef enum clqi_schedule_answer {
    CLQI_SCHEDULE_TASK,
    CLQI_SCHEDULE_WAIT, /* until a survey is finished */
    CLQI_SCHEDULE_END,
} clqi_schedule_answer;

clqi_schedule_answer clqi_schedule_next(clqi_schedule *schedule, clqi_task *task);
void clqi_schedule_finish(clqi_schedule *schedule, const clqi_task *task, bool has_failed);

#endif
