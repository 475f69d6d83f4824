/* The data of the cases. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "ops/gguf/cases.h"
#include "ops/quantization/importances.h"
#include "reference/floats.h"

typedef enum run_kind {
    ZEROS,
    CONSTANT,
    POSITIVE,
    NEGATIVE,
    OUTLIER,
    ON_LEVELS, /* with ties between levels, and between trials */
    FAR_SMALLER,
    EVERY_SIZE,
    RUN_KIND_COUNT = 12, /* the others are Gaussian */
} run_kind;

static float hard_value(run_kind kind, uint32_t member, uint64_t *state)
{
    const float normal = clqi_random_normal(state);
    switch (kind) {
    case ZEROS:
        return member % 3 ? 0.0F : -0.0F;
    case CONSTANT:
        return -0.75F;
    case POSITIVE:
        return 3 + normal / 8;
    case NEGATIVE:
        return -fabsf(normal);
    case OUTLIER:
        return member == 5 ? 6 : normal / 64;
    case ON_LEVELS:
        return rintf(6 * normal) / 4;
    case FAR_SMALLER:
        return normal * 0x1p-17F;
    case EVERY_SIZE:
        return ldexpf(normal, -(int)clqi_random_below(state, 150));
    default:
        return normal;
    }
}

static void fill_hard_block(const clqi_gguf_problem *problem, uint64_t block, uint64_t *state, void *values)
{
    /* Some make d subnormal or 0, and some reach the type's limit. */
    static const float sizes[] = {0x1p-5F, 1, 0x1p-9F, 0.03F, 0x1p-15F, 0x1p-22F, 0x1p15F, 0x1p-128F, 0x1p126F, 0};
    const clqi_gguf_type *type = problem->type;
    const float largest = fminf(clqi_gguf_largest_value(type), clqi_largest_finite(problem->dtype));
    const float limit = problem->dtype == CLQ_BF16 ? clqi_f32_from_bits(clqi_f32_bits(largest) >> 16 << 16) : largest;
    const float size = sizes[block < 2 ? block : clqi_random_below(state, CLQI_COUNT(sizes))];
    run_kind kind = ZEROS;
    for (uint32_t i = 0; i < type->info.block_values; i++) {
        if (i % type->run_values == 0)
            kind = (run_kind)clqi_random_below(state, RUN_KIND_COUNT);
        const float value = hard_value(kind, i % type->run_values, state) * size;
        clqi_store_float(values, problem->dtype, block * type->info.block_values + i,
                         fabsf(value) > limit ? copysignf(limit, value) : value);
    }
}

static void fill_importances(uint64_t columns, uint64_t *state, float *importances)
{
    for (uint64_t column = 0; column < columns; column++) {
        const float usual = (float)(1 + clqi_random_below(state, 1000)) * 0x1p-22F;
        importances[column] = column % 101 == 7 ? 0.75F : column % 96 >= 56 ? CLQI_LEAST_IMPORTANCE : usual;
    }
}

void clqi_gguf_fill_values(const clqi_case *problem, void *const *data)
{
    const clqi_gguf_problem *shape = (const clqi_gguf_problem *)problem->parameters;
    const uint64_t count = shape->rows * shape->columns;
    uint64_t state = problem->seed;
    void *values = data[CLQI_GGUF_VALUES];
    if (problem->pattern == CLQI_GGUF_HARD) {
        for (uint64_t block = 0; block < clqi_gguf_block_count(shape); block++)
            fill_hard_block(shape, block, &state, values);
    } else {
        for (uint64_t i = 0; i < count; i++)
            clqi_store_float(values, shape->dtype, i, clqi_random_normal(&state) / 32);
    }
    if (problem->pattern == CLQI_GGUF_REFUSED) {
        const float too_large = -2 * clqi_gguf_largest_value(shape->type);
        clqi_store_float(values, shape->dtype, count - 3, problem->seed % 2 ? NAN : too_large);
    }
    if (shape->has_importances)
        fill_importances(shape->columns, &state, data[CLQI_GGUF_IMPORTANCES]);
    *(uint32_t *)data[CLQI_GGUF_OUT_OF_RANGE] = 0;
}

/* Random bytes hold every code and scale. Hard blocks also get the edges of the scales' formats. */
void clqi_gguf_fill_blocks(const clqi_case *problem, void *const *data)
{
    static const uint16_t edges[] = {0x0000, 0x8000, 0x0001, 0x7BFF, 0xFC00, 0x7E01, 0xFF7F, 0x0802, 0x07FE};
    const clqi_gguf_problem *shape = (const clqi_gguf_problem *)problem->parameters;
    const clqi_gguf_type *type = shape->type;
    uint64_t state = problem->seed;
    uint8_t *bytes = data[CLQI_GGUF_BLOCKS];
    for (uint64_t block = 0; block < clqi_gguf_block_count(shape); block++, bytes += type->info.block_bytes) {
        for (uint32_t i = 0; i < type->info.block_bytes; i++)
            bytes[i] = (uint8_t)clqi_random(&state);
        if (problem->pattern == CLQI_GGUF_GAUSSIAN)
            bytes[type->d_offset + (type->levels != CLQI_GGUF_FP4)] = 0x20;
        else if (block % 3 == 2)
            memcpy(bytes + type->d_offset, &edges[block / 3 % CLQI_COUNT(edges)], sizeof *edges);
    }
}
