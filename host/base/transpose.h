#ifndef CLQI_BASE_TRANSPOSE_H
#define CLQI_BASE_TRANSPOSE_H

#include <stdint.h>

/* Elements are 2 or 4 bytes. */
void clqi_transpose(const void *source, uint64_t rows, uint64_t columns, uint64_t element_bytes, void *target);

#endif
