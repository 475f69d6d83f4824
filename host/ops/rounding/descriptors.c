#include "ops/rounding/descriptors.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

_Static_assert(PANEL_LINES == CLQI_PANEL && sizeof(grid_arguments) == sizeof(clqi_grids), "layout");
_Static_assert(LEVELS_INTEGER == CLQI_LEVELS_INTEGER && LEVELS_MINIFLOAT == CLQI_LEVELS_MINIFLOAT &&
                   LEVELS_TABLE == CLQI_LEVELS_TABLE,
               "levels");

clqi_operand clqi_array_operand(const char *name, clqi_access access, int64_t count, size_t element_bytes)
{
    return (clqi_operand){name, access, (uint64_t)count * element_bytes, (uint32_t)clqi_max(element_bytes, 1)};
}

clqi_operand clqi_matrix_operand(const char *name, clqi_access access, clqi_lines at, int64_t lines, int64_t lanes,
                                 size_t element_bytes)
{
    const int64_t end = clqi_index(at, at.stride > 0 ? lines - 1 : 0, lanes);
    return clqi_array_operand(name, access, lines && lanes ? end : 0, element_bytes);
}

bool clqi_float_outputs_agree(const clqi_operation *operation, const void *parameters, void *const *actual,
                              void *const *expected, clqi_mismatch *mismatch)
{
    clqi_operand operands[CLQI_MAX_OPERANDS];
    operation->operands(parameters, operands);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        const clqi_operand *operand = &operands[i];
        for (uint64_t at = 0; operand->access & CLQI_WRITE && at < operand->bytes;) {
            if (clqi_bytes_agree(operand, at, (char *)actual[i] + at, (char *)expected[i] + at, operand->bytes - at,
                                 mismatch))
                break;
            if (!clqi_same_float_bits((uint32_t)mismatch->actual, (uint32_t)mismatch->expected))
                return false;
            at = (mismatch->index + 1) * operand->element_bytes;
        }
    }
    return true;
}

int64_t clqi_pick_any(clqi_sampler *sampler, int64_t count)
{
    /* Edges are where kernels go wrong, so one pick in four is the first or the last. */
    return (int64_t)clqi_sampler_pick(sampler, (uint32_t)clqi_sampler_pick(sampler, 2, 8), (uint64_t)count);
}

void clqi_expect_float(clqi_sampler *sampler, uint32_t operand, int64_t index, float value)
{
    clqi_sampler_expect(sampler, operand, (uint64_t)index, clqi_f32_bits(value));
}

static float random_value(uint32_t pattern, uint64_t *state)
{
    const uint64_t bits = clqi_random(state);
    const float uniform = (float)(int32_t)(bits >> 32) * 0x1p-30F;
    switch (pattern) {
    case CLQI_TINY:
        return uniform * (const float[]){0, 0x1p-62F, 0x1p-68F, 0x1p-72F, 0x1p-126F, 0x1p-140F, 0x1p-130F, 1}[bits % 8];
    case CLQI_WHOLE:
        return rintf(uniform * 4) / 4;
    case CLQI_HUGE:
        return bits % 8 ? uniform : uniform * 0x1p126F;
    default:
        return uniform;
    }
}

void clqi_fill_operands(const clqi_operation *operation, const clqi_case *problem, void *const *data)
{
    clqi_operand operands[CLQI_MAX_OPERANDS];
    operation->operands(problem->parameters, operands);
    uint64_t state = problem->seed;
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        if (!(operands[i].access & CLQI_READ))
            continue;
        if (operands[i].element_bytes == sizeof(float))
            for (uint64_t j = 0; j < operands[i].bytes / sizeof(float); j++)
                ((float *)data[i])[j] = random_value(problem->pattern, &state);
        else
            for (uint64_t j = 0; j < operands[i].bytes; j++)
                ((uint8_t *)data[i])[j] = (uint8_t)clqi_random(&state);
    }
}

void clqi_fill_permutation(uint32_t *map, int64_t count, uint64_t seed)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t other = clqi_random_below(&seed, i + 1ULL);
        map[i] = i;
        map[i] = map[other];
        map[other] = i;
    }
}

void clqi_tame_factor(float *factor, int64_t size, int64_t stride)
{
    for (int64_t i = 0; i < size; i++)
        for (int64_t j = 0; j < size; j++)
            factor[i * stride + j] = i == j ? fabsf(factor[i * stride + j]) : factor[i * stride + j] / 8;
}

bool clqi_make_case(clqi_case *result, const void *parameters, size_t bytes, uint32_t pattern, const char *format, ...)
{
    static const char *const prefixes[] = {"", "tiny-", "whole-", "huge-"};
    char name[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    clqi_text_append(&result->name, "%s%s", prefixes[pattern], name);
    memcpy(result->parameters, parameters, bytes);
    result->pattern = pattern;
    return true;
}

clqi_launch clqi_launch_alone(const char *kernel, int64_t items)
{
    return (clqi_launch){kernel, {(uint64_t)items}, {1}};
}

clqi_launch clqi_launch_grouped(const char *kernel, int64_t items, const clqi_traits *device, uint32_t group)
{
    return (clqi_launch){kernel, {(uint64_t)items}, {clqi_min(group, device->max_work_group)}};
}

void clqi_grid_build_options(const void *parameters, clqi_text *options)
{
    clqi_text_append(options, "-DLEVEL_KIND=%" PRIu32, ((const clqi_grids *)parameters)->levels.kind);
}

bool clqi_grids_fill_vectors(const void *parameters)
{
    return ((const clqi_grids *)parameters)->lanes % CLQI_VECTOR_LANES == 0;
}

clqi_operand clqi_grid_operand(const clqi_grids *grids)
{
    return clqi_array_operand("grids", CLQI_READ, clqi_step_count(grids) * (grids->has_offsets ? 2 : 1), sizeof(float));
}

clqi_levels clqi_example_levels(uint32_t kind, uint32_t variety)
{
    static const clqi_levels examples[][2] = {
        [CLQI_LEVELS_INTEGER] = {{.low = -8, .high = 7}, {.low = 0, .high = 255}},
        [CLQI_LEVELS_MINIFLOAT] = {{.high = 6, .bits = 4, .mantissa_bits = 1},
                                   {.high = 448, .bits = 8, .mantissa_bits = 3, .min_exponent = -6}},
        [CLQI_LEVELS_TABLE] = {{.table = {-12, -8, -6, -4, -3, -2, -1, 0, 0, 1, 2, 3, 4, 6, 8, 12}},
                               {.table = {-9, -7, -5, -4, -3, -2, -1, -0.5F, 0.5F, 1, 2, 3, 5, 7, 11, 13}}},
    };
    clqi_levels levels = examples[kind][variety % 2];
    levels.kind = kind;
    return levels;
}

const char *clqi_level_kind_name(uint32_t kind)
{
    return (const char *[]){"integer", "minifloat", "table"}[kind];
}
