/* A finished benchmark as a table, as JSON and as a picture. */
#ifndef CLQI_JOBS_KERNELS_BENCH_VIEWS_H
#define CLQI_JOBS_KERNELS_BENCH_VIEWS_H

#include "jobs/kernels/report.h"
#include "ops/trials/bench.h"

/* Returns the share that was reached of the limit that binds the case. 1 is all of it. */
static inline double clqi_share(const clqi_contest *contest, const clqi_entry *entry)
{
    return contest->bound.seconds / entry->timing.median;
}

/* "41.2 GB/s" or "830 GOPS". */
void clqi_write_rate(clqi_writer *writer, const clqi_contest *contest, const clqi_entry *entry);

/* "copy 41.2 GB/s (copy.x), int8 peak 1900 GOPS (peak.y)". */
void clqi_write_limits(clqi_writer *writer, const clqi_limits *limits);

void clqi_bench_write_table(const clqi_bench *bench, clqi_writer *text);
void clqi_bench_write_json(const clqi_bench *bench, clqi_draft *draft);
void clqi_bench_write_plot(const clqi_bench *bench, const clq_device_info *device, clqi_writer *svg);

#endif
