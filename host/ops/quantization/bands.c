#include "ops/quantization/bands.h"

#include "base/size.h"
#include "ops/quantization/problem.h"

enum {
    /* Enough to hide the cost of a launch, and little of a GPU's memory. */
    LARGEST_STAGED_BYTES = 256 << 20,
};

uint64_t clqi_largest_transfer(const clq_context *context)
{
    const clq_device_info *device = clq_context_device(context);
    return clqi_min(device->max_buffer_bytes, device->shares_host_memory ? UINT64_MAX : LARGEST_STAGED_BYTES);
}

/* The same problem on `rows` rows. */
static clqi_quantization with_rows(const clqi_quantization *problem, uint64_t rows)
{
    clqi_quantization band = *problem;
    band.geometry.extent[1] = rows;
    return band;
}

/* Rows in a band; all of them where the problem cannot be cut. */
static uint64_t band_rows(const clq_context *context, const clqi_quantization *problem, const clqi_data *data,
                          bool shares_scales)
{
    const clqi_geometry *geometry = &problem->geometry;
    bool can_cut =
        geometry->extent[0] == 1 && (clqi_code_bits(problem->element) == 8 || geometry->columns == geometry->extent[2]);
    for (size_t i = 0; i < CLQI_NOT_FINITE; i++)
        can_cut &= !data[i].buffer;
    const uint64_t fitting = clqi_largest_transfer(context) / (geometry->extent[2] * clq_dtype_size(problem->dtype));
    if (!can_cut || fitting >= geometry->extent[1])
        return geometry->extent[1];
    const uint64_t unit = shares_scales ? 1 : geometry->group[1];
    return clqi_max(fitting / unit, 1) * unit;
}

clq_status clqi_dispatch_in_bands(clq_context *context, const clqi_operation *operation,
                                  const clqi_quantization *problem, const clqi_data *data, clq_error *error)
{
    const uint64_t rows = problem->geometry.extent[1];
    const bool shares_scales = problem->has_given_scales && problem->geometry.group[1] >= rows;
    const uint64_t step = band_rows(context, problem, data, shares_scales);
    for (uint64_t first = 0; first < rows; first += step) {
        const clqi_quantization before = with_rows(problem, first);
        const clqi_quantization band = with_rows(problem, clqi_min(step, rows - first));
        clqi_operand skipped[CLQI_NOT_FINITE];
        clqi_data moved[CLQI_MAX_OPERANDS];
        clqi_quantization_operands(&before, skipped);
        for (uint32_t i = 0; i < operation->operand_count; i++) {
            moved[i] = data[i];
            if (i < (shares_scales ? CLQI_SCALES : CLQI_NOT_FINITE) && skipped[i].bytes)
                moved[i].host = (char *)data[i].host + skipped[i].bytes;
        }
        CLQI_TRY(clqi_dispatch(context, operation, &band, moved, error));
    }
    return CLQ_OK;
}
