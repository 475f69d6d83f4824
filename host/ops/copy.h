/* Copying bytes: the speed that memory-bound kernels are measured against. */
#ifndef CLQI_OPS_COPY_H
#define CLQI_OPS_COPY_H

#include "dispatch/operation.h"

/* Its parameters are one uint64_t, the number of bytes. Its operands are the source and the target. */
extern const clqi_operation clqi_copy_operation;

#endif
