/* A quantization problem, and how its codes and scales are stored in the rows layout. */
#ifndef CLQI_REFERENCE_QUANTIZATION_H
#define CLQI_REFERENCE_QUANTIZATION_H

#include "reference/groups.h"
#include "reference/schemes.h"

enum {
    CLQI_E8M0_NAN = 0xFF,
};

typedef struct clqi_quantization {
    const clqi_scheme *scheme;
    const clqi_element *element;
    clq_scale_rule rule;
    clq_dtype dtype;       /* of the unquantized values */
    clq_dtype scale_dtype; /* u8 for E8M0 and E4M3 */
    float global_scale;
    bool is_reciprocal;
    bool has_biased_codes;
    bool has_given_scales;
    clqi_geometry geometry;
} clqi_quantization;

/* One group's scale. */
typedef struct clqi_scale {
    float step;   /* what an element is multiplied by; NaN for an MX block that holds one */
    uint8_t byte; /* its E8M0 or E4M3 code */
    int32_t zero_point;
} clqi_scale;

typedef struct clqi_quantized_arrays {
    uint8_t *codes;
    void *scales;
    int32_t *zero_points;
} clqi_quantized_arrays;

static inline clq_scale_format clqi_scale_format(const clqi_quantization *problem)
{
    return problem->scheme->info.scale_format;
}

static inline bool clqi_is_search(clq_scale_rule rule)
{
    return rule == CLQ_RULE_SEARCH || rule == CLQ_RULE_SIGNED;
}

/* For E8M0 and E4M3 scales. */
clqi_scale clqi_scale_from_byte(const clqi_quantization *problem, uint8_t byte);

clqi_scale clqi_scale_load(const clqi_quantization *problem, const clqi_quantized_arrays *arrays, uint64_t group);
void clqi_scale_store(const clqi_quantization *problem, const clqi_quantized_arrays *arrays, uint64_t group,
                      const clqi_scale *scale);

uint64_t clqi_code_bytes(const clqi_quantization *problem);

/* A row of codes is a little-endian stream of bits that starts on a byte. These give the first bit, the first byte and
 * the last byte of the code of value number `index`. */
uint64_t clqi_code_position(const clqi_quantization *problem, uint64_t index);
uint64_t clqi_code_byte(const clqi_quantization *problem, uint64_t index);
uint64_t clqi_code_last_byte(const clqi_quantization *problem, uint64_t index);

/* Up to 8 bits of such a stream. */
static inline uint32_t clqi_field_load(const uint8_t *bytes, uint64_t position, uint32_t bits)
{
    const uint32_t next = position % 8 + bits > 8 ? bytes[position / 8 + 1] : 0;
    return (bytes[position / 8] | next << 8) >> position % 8 & ((1U << bits) - 1);
}

static inline void clqi_field_flip(uint8_t *bytes, uint64_t position, uint32_t flipped)
{
    for (uint32_t rest = flipped << position % 8, i = 0; rest; rest >>= 8, i++)
        bytes[position / 8 + i] ^= (uint8_t)rest;
}

uint32_t clqi_code_load(const clqi_quantization *problem, const uint8_t *codes, uint64_t index);

/* The codes must start as zeros. */
void clqi_code_store(const clqi_quantization *problem, uint8_t *codes, uint64_t index, uint32_t code);

/* The stored code of one value. */
uint32_t clqi_encode(const clqi_quantization *problem, const clqi_scale *scale, float value);

/* The value of a stored code. It saturates at `limit` unless the element itself is infinite. */
float clqi_decode(const clqi_quantization *problem, const clqi_scale *scale, uint32_t code, float limit);

#endif
