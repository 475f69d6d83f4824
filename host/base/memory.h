/* Memory for tensors. */
#ifndef CLQI_BASE_MEMORY_H
#define CLQI_BASE_MEMORY_H

#include <stdint.h>

/* Allocates memory that is aligned for any kernel, on huge pages if it is large. Asking for 0 bytes does not give NULL.
 * Release it with free(). */
void *clqi_allocate(uint64_t bytes);

#endif
