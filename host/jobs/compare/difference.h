/* How two runs of values differ, whatever their dtypes. */
#ifndef CLQI_JOBS_COMPARE_DIFFERENCE_H
#define CLQI_JOBS_COMPARE_DIFFERENCE_H

#include "encode/error_stats.h"
#include "io/tensor_table.h"

/* The next values of a tensor. */
typedef struct clqi_run {
    const void *data;
    clqi_stored_dtype dtype;
    uint64_t bytes;
} clqi_run;

/* Starts as {0}. */
typedef struct clqi_difference {
    clqi_error_stats stats;
    uint64_t count;
    uint64_t differing;
    bool differs_without_bound; /* one side has a NaN or an infinity that the other lacks */
    uint64_t first;             /* the index of the first that differs */
    double first_values[2];
} clqi_difference;

/* Whether its elements can be read as numbers. Others are compared as bytes, which then count as the values. */
bool clqi_dtype_is_numeric(clqi_stored_dtype dtype);

/* Takes as many values from the front of both runs as the shorter has. */
void clqi_difference_add(clqi_difference *difference, clqi_run *runs);

#endif
