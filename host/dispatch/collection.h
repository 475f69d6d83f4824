/* Scattered ranges of a run's buffers, brought to the host by one launch and one read. */
#ifndef CLQI_DISPATCH_COLLECTION_H
#define CLQI_DISPATCH_COLLECTION_H

#include "dispatch/context.h"

/* As kernels_cl/sample/collect.cl reads it. */
typedef struct clqi_piece {
    uint64_t operand, from, to, bytes;
} clqi_piece;

/* Starts as {0}. */
typedef struct clqi_collection {
    clqi_piece *pieces;
    size_t count, capacity;
    size_t last_found;
    uint64_t bytes;
    unsigned char *collected;
} clqi_collection;

/* Returns false if memory runs out. */
bool clqi_collection_add(clqi_collection *collection, uint32_t operand, uint64_t first_byte, uint64_t bytes);

/* This is fast for ranges that come in the order in which they were added. */
bool clqi_collection_has(clqi_collection *collection, uint32_t operand, uint64_t first_byte, uint64_t bytes);

/* Queues the launch and the read. `collected` is filled once the queue has been waited for. */
clq_status clqi_collection_queue(clqi_collection *collection, clq_context *context, const clqi_data *data,
                                 clq_error *error);

void clqi_collection_free(clqi_collection *collection);

#endif
