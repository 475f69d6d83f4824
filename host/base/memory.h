/* Memory for tensors. */
#ifndef CLQI_BASE_MEMORY_H
#define CLQI_BASE_MEMORY_H

#include <stdint.h>

/* Aligned for any kernel, and on huge pages if large. Never NULL for 0 bytes. Release it with free(). */
void *clqi_allocate(uint64_t bytes);

#endif
