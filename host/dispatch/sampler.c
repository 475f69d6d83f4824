#include "dispatch/sampler.h"

#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/random.h"

enum {
    /* Ranges that lie closer than this cost less as one. */
    LEAST_GAP = 64,
};

static bool is_remote(const clqi_sampler *sampler, uint32_t operand)
{
    const clq_buffer *buffer = sampler->operands[operand].bytes ? sampler->data[operand].buffer : NULL;
    return buffer && !clqi_buffer_host(buffer);
}

bool clqi_sampler_needs_transfers(const clqi_sampler *sampler)
{
    for (uint32_t i = 0; i < CLQI_MAX_OPERANDS; i++)
        if (is_remote(sampler, i))
            return true;
    return false;
}

/* Returns NULL after any failure. */
static unsigned char *mirror_of(clqi_sampler *sampler, uint64_t operand)
{
    void **mirror = &sampler->mirrors[operand];
    if (sampler->status == CLQ_OK && !*mirror) {
        *mirror = malloc(sampler->operands[operand].bytes);
        if (!*mirror)
            sampler->status = CLQI_OUT_OF_MEMORY(sampler->error);
    }
    return sampler->status == CLQ_OK ? *mirror : NULL;
}

const void *clqi_sampler_fetch(clqi_sampler *sampler, uint32_t operand, uint64_t first_byte, uint64_t bytes)
{
    const clqi_data *data = &sampler->data[operand];
    if (sampler->operands[operand].bytes == 0)
        return "";
    if (!data->buffer)
        return sampler->is_listing && sampler->operands[operand].access & CLQI_WRITE ? NULL : data->host;
    if (sampler->is_listing) {
        if (is_remote(sampler, operand) && !clqi_collection_add(&sampler->collection, operand, first_byte, bytes))
            sampler->status = CLQI_OUT_OF_MEMORY(sampler->error);
        return NULL;
    }
    if (sampler->is_queue_idle && !is_remote(sampler, operand))
        return clqi_buffer_host(data->buffer);
    unsigned char *mirror = mirror_of(sampler, operand);
    if (mirror && !clqi_collection_has(&sampler->collection, operand, first_byte, bytes))
        sampler->status = clq_buffer_read(data->buffer, first_byte, mirror + first_byte, bytes, sampler->error);
    return sampler->status == CLQ_OK ? mirror : NULL;
}

const void *clqi_sampler_fetch_strided(clqi_sampler *sampler, uint32_t operand, uint64_t first_byte, uint64_t bytes,
                                       uint64_t step, uint64_t count)
{
    if (!is_remote(sampler, operand) || step < bytes + LEAST_GAP)
        return clqi_sampler_fetch(sampler, operand, first_byte, (count - 1) * step + bytes);
    const void *fetched = NULL;
    for (uint64_t i = 0; i < count; i++)
        fetched = clqi_sampler_fetch(sampler, operand, first_byte + i * step, bytes);
    return fetched;
}

uint64_t clqi_sampler_pick(clqi_sampler *sampler, uint32_t turn, uint64_t count)
{
    return turn == 0 ? 0 : turn == 1 ? count - 1 : clqi_random_below(&sampler->context->sample_state, count);
}

void clqi_sampler_expect(clqi_sampler *sampler, uint32_t operand, uint64_t index, uint32_t bits)
{
    if (sampler->expectation_count < CLQI_MAX_EXPECTATIONS)
        sampler->expectations[sampler->expectation_count++] = (clqi_expectation){operand, bits, index};
}

static bool run_check(clqi_sampler *sampler, clqi_sample_check check, const void *parameters, clqi_mismatch *mismatch)
{
    const fenv_t mode = clqi_float_mode_reset();
    const bool agrees = check(parameters, sampler, mismatch);
    clqi_float_mode_restore(&mode);
    return agrees;
}

clq_status clqi_sampler_request(clqi_sampler *sampler, clqi_sample_check check, const void *parameters)
{
    if (!clqi_sampler_needs_transfers(sampler))
        return CLQ_OK;
    const uint64_t state = sampler->context->sample_state;
    sampler->is_listing = true;
    run_check(sampler, check, parameters, &(clqi_mismatch){0});
    sampler->is_listing = false;
    sampler->context->sample_state = state;
    CLQI_TRY(sampler->status);
    return clqi_collection_queue(&sampler->collection, sampler->context, sampler->data, sampler->error);
}

bool clqi_sampler_check(clqi_sampler *sampler, clqi_sample_check check, const void *parameters, clqi_mismatch *mismatch)
{
    const clqi_collection *collection = &sampler->collection;
    for (size_t i = 0; i < collection->count; i++) {
        const clqi_piece *piece = &collection->pieces[i];
        unsigned char *mirror = mirror_of(sampler, piece->operand);
        if (mirror)
            memcpy(mirror + piece->from, collection->collected + piece->to, piece->bytes);
    }
    sampler->is_queue_idle = true;
    return run_check(sampler, check, parameters, mismatch);
}

void clqi_sampler_close(clqi_sampler *sampler)
{
    clqi_collection_free(&sampler->collection);
    for (size_t i = 0; i < CLQI_MAX_OPERANDS; i++)
        free(sampler->mirrors[i]);
    free(sampler->expectations);
}
