/* The arrange operation: from the rows layout to nz or swizzled, and back. Its parameters are a clqi_arrangement. */
#ifndef CLQI_OPS_QUANTIZATION_ARRANGE_H
#define CLQI_OPS_QUANTIZATION_ARRANGE_H

#include "dispatch/operation.h"

extern const clqi_operation clqi_arrange_operation;

#endif
