#include "dispatch/collection.h"

#include <stdlib.h>

#include "base/size.h"

enum {
    PIECE_BYTES = 4096,
    WORK_GROUP = 64,
};

_Static_assert(CLQI_MAX_OPERANDS == 8, "the kernel takes eight operands");

static bool reaches(const clqi_piece *piece, uint32_t operand, uint64_t byte)
{
    return piece->operand == operand && piece->from <= byte && byte <= piece->from + piece->bytes;
}

static clqi_piece *start_piece(clqi_collection *collection, uint32_t operand, uint64_t from)
{
    if (!collection->pieces || collection->count == collection->capacity) {
        const size_t capacity = 2 * collection->capacity + 64;
        clqi_piece *pieces = realloc(collection->pieces, capacity * sizeof *pieces);
        if (!pieces)
            return NULL;
        collection->pieces = pieces;
        collection->capacity = capacity;
    }
    collection->pieces[collection->count] = (clqi_piece){operand, from, collection->bytes, 0};
    return &collection->pieces[collection->count++];
}

bool clqi_collection_add(clqi_collection *collection, uint32_t operand, uint64_t first_byte, uint64_t bytes)
{
    for (uint64_t at = first_byte, end = first_byte + bytes; at < end;) {
        clqi_piece *piece = collection->count ? &collection->pieces[collection->count - 1] : NULL;
        if (!piece || !reaches(piece, operand, at) || at == piece->from + PIECE_BYTES)
            piece = start_piece(collection, operand, at);
        if (!piece)
            return false;
        piece->bytes = clqi_max(piece->bytes, clqi_min(end - piece->from, PIECE_BYTES));
        collection->bytes = piece->to + piece->bytes;
        at = piece->from + piece->bytes;
    }
    return true;
}

bool clqi_collection_has(clqi_collection *collection, uint32_t operand, uint64_t first_byte, uint64_t bytes)
{
    uint64_t at = first_byte;
    for (size_t misses = 0; at < first_byte + bytes;) {
        if (misses == collection->count)
            return false;
        const clqi_piece *piece = &collection->pieces[collection->last_found];
        if (reaches(piece, operand, at) && at < piece->from + piece->bytes) {
            at = piece->from + piece->bytes;
            misses = 0;
        } else {
            collection->last_found = (collection->last_found + 1) % collection->count;
            misses++;
        }
    }
    return true;
}

static clq_status get_collector(clq_context *context, clqi_program **program, clq_error *error)
{
    clq_context *owner = context->owner;
    pthread_mutex_lock(&owner->builds_lock);
    const clq_status status = owner->collector
                                  ? CLQ_OK
                                  : clqi_program_build(context->device, clqi_kernel_source_text("sample/collect.cl"),
                                                       "", &owner->collector, error);
    *program = owner->collector;
    pthread_mutex_unlock(&owner->builds_lock);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "the kernel that collects samples");
    return status;
}

clq_status clqi_collection_queue(clqi_collection *collection, clq_context *context, const clqi_data *data,
                                 clq_error *error)
{
    if (collection->count == 0)
        return CLQ_OK;
    collection->collected = malloc(collection->bytes);
    if (!collection->collected)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_argument arguments[CLQI_MAX_OPERANDS + 2] = {0};
    for (const clqi_piece *piece = collection->pieces; piece < collection->pieces + collection->count; piece++)
        arguments[piece->operand].memory = data[piece->operand].buffer->memory;
    clqi_memory **pieces = &arguments[CLQI_MAX_OPERANDS].memory, **collected = &arguments[CLQI_MAX_OPERANDS + 1].memory;
    const uint64_t table_bytes = collection->count * sizeof(clqi_piece);
    const uint64_t group = clqi_min(WORK_GROUP, clqi_device_traits(context->device)->max_work_group);
    const clqi_launch launch = {"collect", {collection->count * group}, {group}};
    clqi_program *program;
    CLQI_TRY(get_collector(context, &program, error));
    CLQI_TRY(clqi_context_stage(context, CLQI_PIECES_SLOT, table_bytes, pieces, error));
    CLQI_TRY(clqi_context_stage(context, CLQI_COLLECTED_SLOT, collection->bytes, collected, error));
    CLQI_TRY(clqi_queue_write(context->device, *pieces, collection->pieces, table_bytes, error));
    CLQI_TRY(clqi_queue_launches(context->device, program, &launch, 1, arguments, CLQI_COUNT(arguments), error));
    return clqi_queue_read(context->device, *collected, collection->collected, collection->bytes, error);
}

void clqi_collection_free(clqi_collection *collection)
{
    free(collection->pieces);
    free(collection->collected);
}
