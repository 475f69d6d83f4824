#include "ops/quantization/sampling.h"

#include "base/size.h"
#include "reference/floats.h"
#include "reference/quantize.h"

enum {
    STRETCH = 32,
    /* Recomputing the scale of a larger group would take a noticeable share of the time, so only its codes are checked.
     */
    LARGEST_RECOMPUTED_GROUP = 1 << 16,
    /* The scalar reference is some hundred times slower than a kernel. */
    VALUES_PER_CHECKED_VALUE = 1 << 15,
    LEAST_TURNS = 3,
    MOST_TURNS = 64,
};

/* One group, with its part of every array on the host. */
typedef struct sample {
    uint64_t number;
    clqi_group group;
    uint64_t first_member, end_member;
    void *data[CLQI_NOT_FINITE];
} sample;

static uint32_t turn_count(const clqi_quantization *problem)
{
    const uint64_t groups = clqi_group_count(&problem->geometry);
    return (uint32_t)clqi_min(clqi_max(groups / VALUES_PER_CHECKED_VALUE, LEAST_TURNS), MOST_TURNS);
}

static void *fetch_group(const clqi_group *group, clqi_sampler *sampler, uint64_t size)
{
    const void *values = NULL;
    for (uint64_t plane = 0; plane < group->extent[0]; plane++)
        values = clqi_sampler_fetch_strided(sampler, CLQI_VALUES, (group->first + plane * group->stride[0]) * size,
                                            group->extent[2] * size, group->stride[1] * size, group->extent[1]);
    return (void *)values;
}

static void *fetch_stretch(const clqi_quantization *problem, const sample *taken, clqi_sampler *sampler,
                           uint32_t operand, uint64_t size)
{
    const void *array = NULL;
    for (uint64_t member = taken->first_member; member < taken->end_member; member++) {
        const uint64_t index = clqi_member_index(&taken->group, member);
        const uint64_t first = operand == CLQI_CODES ? clqi_code_byte(problem, index) : index;
        const uint64_t last = operand == CLQI_CODES ? clqi_code_last_byte(problem, index) : index;
        array = clqi_sampler_fetch(sampler, operand, first * size, (last - first + 1) * size);
    }
    return (void *)array;
}

static bool recomputes_scale(const clqi_quantization *problem, const clqi_group *group)
{
    return !problem->has_given_scales && group->count <= LARGEST_RECOMPUTED_GROUP;
}

/* Returns false if the data is not there yet. */
static bool take_sample(const clqi_quantization *problem, clqi_sampler *sampler, uint32_t turn, bool is_quantizing,
                        sample *taken)
{
    taken->number = clqi_sampler_pick(sampler, turn, clqi_group_count(&problem->geometry));
    taken->group = clqi_group_at(&problem->geometry, taken->number);
    const uint64_t length = clqi_min(taken->group.count, STRETCH);
    taken->first_member = clqi_sampler_pick(sampler, turn, taken->group.count - length + 1);
    taken->end_member = taken->first_member + length;

    clqi_operand operands[CLQI_NOT_FINITE];
    clqi_quantization_operands(problem, operands);
    bool has_all = true;
    for (uint32_t i = 0; i < CLQI_NOT_FINITE; i++) {
        const uint64_t size = operands[i].element_bytes;
        if (i == CLQI_VALUES && is_quantizing && recomputes_scale(problem, &taken->group))
            taken->data[i] = fetch_group(&taken->group, sampler, size);
        else if (i == CLQI_VALUES || i == CLQI_CODES)
            taken->data[i] = fetch_stretch(problem, taken, sampler, i, size);
        else
            taken->data[i] = (void *)clqi_sampler_fetch(sampler, i, taken->number * size, size);
        has_all &= taken->data[i] != NULL;
    }
    return has_all;
}

static bool same(const char *operand, uint64_t index, uint64_t actual, uint64_t expected, clqi_mismatch *mismatch)
{
    *mismatch = (clqi_mismatch){operand, index, actual, expected};
    return actual == expected;
}

static uint32_t scale_bits(const clqi_quantization *problem, const clqi_scale *scale)
{
    return clqi_scale_format(problem) == CLQ_SCALE_FLOAT ? clqi_f32_bits(scale->step) : scale->byte;
}

static bool group_agrees(const clqi_quantization *problem, const sample *taken, bool is_flagged,
                         clqi_mismatch *mismatch)
{
    const clqi_quantized_arrays arrays = clqi_arrays_of(taken->data);
    const clqi_scale scale = clqi_scale_load(problem, &arrays, taken->number);
    if (recomputes_scale(problem, &taken->group)) {
        bool is_finite;
        const clqi_scale expected = clqi_reference_scale(problem, taken->data[CLQI_VALUES], &taken->group, &is_finite);
        if (!same("not_finite", 0, is_flagged, is_flagged || !is_finite, mismatch) ||
            !same("scales", taken->number, scale_bits(problem, &scale), scale_bits(problem, &expected), mismatch) ||
            !same("zero_points", taken->number, (uint32_t)scale.zero_point, (uint32_t)expected.zero_point, mismatch))
            return false;
    }
    for (uint64_t member = taken->first_member; member < taken->end_member; member++) {
        const uint64_t index = clqi_member_index(&taken->group, member);
        const float value = clqi_load_float(taken->data[CLQI_VALUES], problem->dtype, index);
        if (!same("the code of values", index, clqi_code_load(problem, arrays.codes, index),
                  clqi_encode(problem, &scale, value), mismatch))
            return false;
    }
    return true;
}

bool clqi_quantize_sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_quantization *problem = parameters;
    const uint32_t *not_finite = clqi_sampler_fetch(sampler, CLQI_NOT_FINITE, 0, sizeof *not_finite);
    /* The caller looks for that value itself, and fails either way. */
    if (not_finite && *not_finite && clqi_scale_format(problem) != CLQ_SCALE_E8M0)
        return true;
    for (uint32_t turn = 0; turn < turn_count(problem); turn++) {
        sample taken;
        if (take_sample(problem, sampler, turn, true, &taken) && not_finite &&
            !group_agrees(problem, &taken, *not_finite, mismatch))
            return false;
    }
    return true;
}

bool clqi_dequantize_sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_quantization *problem = parameters;
    const size_t size = clq_dtype_size(problem->dtype);
    for (uint32_t turn = 0; turn < turn_count(problem); turn++) {
        sample taken;
        if (!take_sample(problem, sampler, turn, false, &taken))
            continue;
        const clqi_quantized_arrays arrays = clqi_arrays_of(taken.data);
        const clqi_scale scale = clqi_scale_load(problem, &arrays, taken.number);
        for (uint64_t member = taken.first_member; member < taken.end_member; member++) {
            const uint64_t index = clqi_member_index(&taken.group, member);
            const uint32_t code = clqi_code_load(problem, arrays.codes, index);
            uint32_t expected = 0;
            uint32_t actual = 0;
            clqi_store_float(&expected, problem->dtype, 0,
                             clqi_decode(problem, &scale, code, clqi_largest_finite(problem->dtype)));
            memcpy(&actual, (const char *)taken.data[CLQI_VALUES] + index * size, size);
            if (!same("values", index, actual, expected, mismatch))
                return false;
        }
    }
    return true;
}
