/* Memory for tensors. */
#ifndef CLQI_BASE_MEMORY_H
#define CLQI_BASE_MEMORY_H

#include "base/error.h"

enum {
    CLQI_VECTOR_ALIGNMENT = 128,
};

/* Allocates memory that is aligned for any kernel, on huge pages if it is large. Asking for 0 bytes does not give NULL.
 * Release it with free(). */
void *clqi_allocate(uint64_t bytes);

/* Memory that grows to the largest size asked of it. It starts as {0}. Release its data with free(). */
typedef struct clqi_scratch {
    void *data;
    uint64_t capacity;
} clqi_scratch;

/* What it held is lost. */
clq_status clqi_scratch_reserve(clqi_scratch *scratch, uint64_t bytes, clq_error *error);

#endif
