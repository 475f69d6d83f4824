#include "reference/quantize.h"

#include "reference/floats.h"
#include "reference/scale_search.h"

clqi_scale clqi_reference_scale(const clqi_quantization *problem, const void *values, const clqi_group *group,
                                bool *is_finite)
{
    const clqi_range range = clqi_range_of(values, problem->dtype, group);
    *is_finite = clqi_largest_magnitude(range) < CLQI_F32_INFINITY;
    if (clqi_is_search(problem->rule) && *is_finite)
        return clqi_search_scale(problem, values, group, range);
    return clqi_plain_scale(problem, range);
}

bool clqi_reference_quantize(const clqi_quantization *problem, const void *values, const clqi_quantized_arrays *output)
{
    const uint64_t group_count = clqi_group_count(&problem->geometry);
    bool all_are_finite = true;
    memset(output->codes, 0, clqi_code_bytes(problem));
    for (uint64_t number = 0; number < group_count; number++) {
        const clqi_group group = clqi_group_at(&problem->geometry, number);
        bool is_finite;
        clqi_scale scale = clqi_reference_scale(problem, values, &group, &is_finite);
        all_are_finite &= is_finite;
        if (problem->has_given_scales)
            scale = clqi_scale_load(problem, output, number);
        else
            clqi_scale_store(problem, output, number, &scale);
        if (!is_finite && clqi_scale_format(problem) != CLQ_SCALE_E8M0)
            continue;
        for (uint64_t member = 0; member < group.count; member++) {
            const uint64_t index = clqi_member_index(&group, member);
            const float value = clqi_load_float(values, problem->dtype, index);
            clqi_code_store(problem, output->codes, index, clqi_encode(problem, &scale, value));
        }
    }
    return all_are_finite;
}

void clqi_reference_dequantize(const clqi_quantization *problem, const clqi_quantized_arrays *input, void *values)
{
    const uint64_t group_count = clqi_group_count(&problem->geometry);
    const float limit = clqi_largest_finite(problem->dtype);
    for (uint64_t number = 0; number < group_count; number++) {
        const clqi_group group = clqi_group_at(&problem->geometry, number);
        const clqi_scale scale = clqi_scale_load(problem, input, number);
        for (uint64_t member = 0; member < group.count; member++) {
            const uint64_t index = clqi_member_index(&group, member);
            const uint32_t code = clqi_code_load(problem, input->codes, index);
            clqi_store_float(values, problem->dtype, index, clqi_decode(problem, &scale, code, limit));
        }
    }
}
