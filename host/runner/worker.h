/* A worker reads a tile once, and encodes and writes it for every output. */
#ifndef CLQI_RUNNER_WORKER_H
#define CLQI_RUNNER_WORKER_H

#include "encode/encoder.h"
#include "encode/measure.h"
#include "ops/context.h"
#include "runner/schedule.h"

typedef struct clqi_worker {
    const clqi_work *work;
    const clqi_encoder *encoder;
    clq_context *context;
    uint64_t tile_bytes; /* halved whenever the device runs out of memory */
    clqi_reader reader;
    clqi_meter meter;
    clqi_pinned values, codes;
    uint64_t code_capacity;
    clqi_scratch scales, zero_points;
    clqi_tile_writer writers[CLQI_MAX_OUTPUTS];
} clqi_worker;

/* Both belong on the thread that uses `context`. `capacity` is the bytes of the largest tile. Call clqi_worker_close()
 * even if opening fails. */
clq_status clqi_worker_open(clqi_worker *worker, const clqi_work *work, const clqi_encoder *encoder,
                            clq_context *context, size_t device, uint64_t capacity, clq_error *error);
void clqi_worker_close(clqi_worker *worker);

clq_status clqi_worker_run(clqi_worker *worker, clqi_task *task, clq_error *error);

/* Copies floats to `target` as `dtype`. A finite value that would become infinite is an error. */
clq_status clqi_convert_floats(const clq_tensor *values, clq_dtype dtype, void *target, clq_error *error);

#endif
