/* The damage that a format does to a matrix: its squared error, weighed by the matrix's sensitivity. */
#ifndef CLQI_JOBS_BUDGET_DAMAGE_H
#define CLQI_JOBS_BUDGET_DAMAGE_H

#include "model/plan.h"
#include "model/source.h"

enum {
    CLQI_MOST_USES = 4,
};

/* For each use of the matrix, an error E does the damage sum(rows[i] * columns[j] * E[i][j]^2). NULL stands for ones.
 */
typedef struct clqi_sensitivity {
    const float *rows[CLQI_MOST_USES];
    const float *columns[CLQI_MOST_USES];
    size_t use_count;
    bool guides_search; /* the job's own search for scales will know the columns' weights too */
} clqi_sensitivity;

/* Some of a matrix's rows, which stand for all of them. It starts as {.reader.context = context}, and serves one matrix
 * after another. */
typedef struct clqi_row_sample {
    clqi_reader reader;
    const clqi_sensitivity *sensitivity;
    clq_tensor values; /* f32 */
    clqi_scratch tile, shares, indexes, rows, decoded, importances;
} clqi_row_sample;

/* Rows are taken in proportion to the damage that they can do, so a few hundred are enough. */
clq_status clqi_row_sample_take(clqi_row_sample *sample, const clqi_source *source, size_t tensor,
                                const clqi_sensitivity *sensitivity, clq_error *error);

/* Quantizes and decodes the sample on the device. With a NULL format, it gives the damage of zeroing the matrix. */
clq_status clqi_row_sample_measure(clqi_row_sample *sample, const clqi_format *format, double *damage,
                                   clq_error *error);

void clqi_row_sample_close(clqi_row_sample *sample);

#endif
