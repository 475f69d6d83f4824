/* One piece of work: some rows of a tensor, read once and written to every output. */
#ifndef CLQI_JOBS_CHECKPOINT_TILE_H
#define CLQI_JOBS_CHECKPOINT_TILE_H

#include "jobs/checkpoint/job.h"
#include "ops/context.h"

/* How a tensor divides into tiles. A unit is a row, or a byte of a tensor that every output only copies. */
typedef struct clqi_work {
    clq_dtype dtype; /* that its rows are read as; CLQ_DTYPE_DEFAULT for bytes */
    uint64_t units;
    uint64_t unit_bytes;
    uint64_t step;      /* tiles start at multiples of this */
    bool needs_largest; /* of the layers it is fused with, in a pass before */
} clqi_work;

clqi_work clqi_work_of(const clqi_job *job, size_t tensor);

/* The units in a tile of about `bytes`: at least one step. */
uint64_t clqi_work_tile_units(const clqi_work *work, uint64_t bytes);

/* The share of `bytes` that the first `done` units of the tensor stand for. */
uint64_t clqi_work_share(const clqi_job *job, size_t tensor, uint64_t done, uint64_t bytes);

typedef struct clqi_tile {
    size_t tensor;
    uint64_t first;
    uint64_t count;
    bool measures; /* it only finds `largest`; any other is given it */
    float largest;
    clqi_error_stats errors[CLQI_MAX_PRODUCTS];
    uint64_t written_bytes;
} clqi_tile;

/* What one thread needs to do tiles. */
typedef struct clqi_tile_worker {
    const clqi_job *job;
    clq_context *context;
    clq_context *reference; /* measures the error, so that no second kernel has to be built */
    uint64_t piece_bytes;   /* halved whenever the device runs out of memory */
    clqi_model_reader reader;
    clqi_pinned values, codes;
    clqi_scratch scales, zero_points, staging, transposed;
    clqi_file files[CLQI_MAX_PRODUCTS];
    size_t file_shards[CLQI_MAX_PRODUCTS];
} clqi_tile_worker;

/* Both on the job's calling thread. `capacity` is the bytes of the largest tile. Close it whatever comes. */
clq_status clqi_tile_worker_open(const clqi_job *job, size_t device, uint64_t capacity, clqi_tile_worker *worker,
                                 clq_error *error);
void clqi_tile_worker_close(clqi_tile_worker *worker);

clq_status clqi_tile_run(clqi_tile_worker *worker, clqi_tile *tile, clq_error *error);

/* tile_output.c: writes the rows `values`, which start at tile->first, to one output. */
clq_status clqi_tile_write_quantized(clqi_tile_worker *worker, size_t product, clqi_tile *tile,
                                     const clq_tensor *values, clq_error *error);
clq_status clqi_tile_write_plain(clqi_tile_worker *worker, size_t product, clqi_tile *tile, const clq_tensor *values,
                                 clq_error *error);

/* Writes at `offset` in one of the tensor's parts. */
clq_status clqi_tile_write_part(clqi_tile_worker *worker, size_t product, clqi_tile *tile, clqi_part part,
                                uint64_t offset, const void *source, uint64_t bytes, clq_error *error);

/* Fails with CLQ_NOT_FINITE, naming the first NaN or infinity of `values` by its place in the whole tensor. */
clq_status clqi_tile_name_not_finite(const clqi_tile *tile, const clq_tensor *values, clq_error *error);

#endif
