/* Rules about the values of scales. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/check/checker.h"
#include "model/names.h"
#include "model/source.h"
#include "reference/floats.h"

enum {
    CHUNK_BYTES = 1 << 20,
    /* Steps of an int8 scale that is this much above the median are as large as ordinary activations. */
    OUTLIER_RATIO = 64,
};

typedef struct scan {
    const clqi_checker *checker;
    const clqi_notifier *notifier;
    clqi_reader reader;
    uint64_t done, total;
} scan;

/* In rising order of harm. */
typedef enum scale_kind {
    POSITIVE,
    ZERO,
    NEGATIVE,
    NOT_FINITE,
} scale_kind;

static bool is_scale(const clqi_stored_tensor *tensor)
{
    static const char *const names[] = {"weight_scale", "weight_global_scale",
                                        "input_scale",  "input_global_scale",
                                        "k_scale",      "v_scale",
                                        "q_scale",      NULL};
    return clqi_name_is_among(clqi_last_part(tensor->name), names) &&
           (clqi_holds_floats(tensor) || tensor->dtype == CLQI_STORED_U8 || tensor->dtype == CLQI_STORED_F8_E4M3);
}

static scale_kind worst_float(const void *values, clq_dtype dtype, uint64_t count)
{
    scale_kind worst = POSITIVE;
    for (uint64_t i = 0; i < count; i++) {
        const float value = clqi_load_float(values, dtype, i);
        const scale_kind kind = !isfinite(value) ? NOT_FINITE : value < 0 ? NEGATIVE : value == 0 ? ZERO : POSITIVE;
        worst = kind > worst ? kind : worst;
    }
    return worst;
}

static scale_kind worst_in(const uint8_t *chunk, uint64_t bytes, clqi_stored_dtype dtype)
{
    if (clqi_stored_dtype_bits(dtype) > 8)
        return worst_float(chunk, clqi_stored_dtype_native(dtype), bytes * 8 / clqi_stored_dtype_bits(dtype));
    if (memchr(chunk, 0xFF, bytes))
        return NOT_FINITE;
    if (dtype == CLQI_STORED_U8)
        return POSITIVE;
    uint8_t greatest = 0;
    for (uint64_t i = 0; i < bytes; i++)
        greatest = chunk[i] > greatest ? chunk[i] : greatest;
    return memchr(chunk, 0x7F, bytes) ? NOT_FINITE : greatest > 0x80 ? NEGATIVE : POSITIVE;
}

static clq_status scan_tensor(scan *state, const clqi_shard *shard, const clqi_stored_tensor *tensor, clq_error *error)
{
    scale_kind worst = POSITIVE;
    for (uint64_t offset = 0; offset < tensor->bytes; offset += CHUNK_BYTES) {
        const uint64_t bytes = clqi_min(CHUNK_BYTES, tensor->bytes - offset);
        CLQI_TRY(
            clqi_reader_read(&state->reader, shard, tensor->offset + offset, state->reader.scales.data, bytes, error));
        worst = (scale_kind)clqi_max(worst, worst_in(state->reader.scales.data, bytes, tensor->dtype));
        state->done += bytes;
        CLQI_TRY(clqi_report_progress(state->notifier, tensor->name, state->done, state->total, error));
    }
    /* Weights are multiplied by their scales, so those may have any sign. Loaders divide by the others. */
    const bool multiplies = strcmp(clqi_last_part(tensor->name), "weight_scale") == 0;
    clqi_findings *findings = state->checker->findings;
    if (worst == NOT_FINITE)
        clqi_found(findings, CLQI_ERROR_RULE("scale-not-finite"), CLQI_IN_ALL, tensor->name,
                   "it holds NaN or infinity");
    else if (worst != POSITIVE && !multiplies)
        clqi_found(findings, CLQI_ERROR_RULE("scale-not-positive"), CLQI_IN_ALL, tensor->name, "it must be above zero");
    else if (worst == NEGATIVE && tensor->dtype == CLQI_STORED_F8_E4M3)
        clqi_found(findings, CLQI_ERROR_RULE("scale-not-positive"), CLQI_IN_VLLM, tensor->name,
                   "it holds negative scales, and the NVFP4 kernels read no sign");
    return CLQ_OK;
}

static clq_status scan_all(scan *state, clq_error *error)
{
    const clqi_model_folder *folder = state->checker->names.folder;
    for (const clqi_shard *shard = folder->shards; shard < folder->shards + folder->shard_count; shard++) {
        for (size_t i = 0; i < shard->table.count; i++)
            state->total += is_scale(&shard->table.tensors[i]) ? shard->table.tensors[i].bytes : 0;
    }
    for (const clqi_shard *shard = folder->shards; shard < folder->shards + folder->shard_count; shard++) {
        for (size_t i = 0; i < shard->table.count; i++) {
            if (is_scale(&shard->table.tensors[i]))
                CLQI_TRY(scan_tensor(state, shard, &shard->table.tensors[i], error));
        }
    }
    return CLQ_OK;
}

/* Gives NaN if the module has no such scalar, which another rule reports. */
static clq_status read_scalar(scan *state, size_t index, const char *name, float *value, clq_error *error)
{
    const clqi_stored_part part = clqi_module_part(state->checker, &state->checker->modules[index], name);
    *value = NAN;
    if (!part.stored || part.stored->count != 1 || !clqi_holds_floats(part.stored))
        return CLQ_OK;
    void *stored = state->reader.scales.data;
    CLQI_TRY(clqi_reader_read(&state->reader, part.shard, part.stored->offset, stored, part.stored->bytes, error));
    *value = clqi_load_float(stored, clqi_stored_dtype_native(part.stored->dtype), 0);
    return CLQ_OK;
}

static clq_status compare_fused(scan *state, size_t index, const char *name, clqi_rule rule, clq_error *error)
{
    const clqi_checker *checker = state->checker;
    const size_t first = checker->model.infos[index].first_fused;
    float own = 0, other = 0;
    CLQI_TRY(read_scalar(state, index, name, &own, error));
    CLQI_TRY(read_scalar(state, first, name, &other, error));
    if (islessgreater(own, other))
        clqi_found(checker->findings, rule, CLQI_IN_VLLM, checker->modules[index].name,
                   "its %s is %g, and that of '%s' is %g; they are fused, and only one is kept", name, own,
                   checker->modules[first].name, other);
    return CLQ_OK;
}

static clq_status check_stated_shape(scan *state, const clqi_module *module, clq_error *error)
{
    const clqi_stored_part part = clqi_module_part(state->checker, module, "weight_shape");
    uint64_t shape[2] = {0};
    if (!part.stored)
        return CLQ_OK;
    const clq_status status = clqi_read_weight_shape(part, shape, error);
    if (status != CLQ_OK && status != CLQ_BAD_INPUT)
        return status;
    const uint64_t words = clqi_divide_up(clqi_multiply(shape[1], module->group->weights.bits), 32);
    if (!clqi_has_shape(module->weight, shape[0], words))
        clqi_found(state->checker->findings, CLQI_ERROR_RULE("wrong-shape"), CLQI_IN_TRANSFORMERS, module->name,
                   "its weight_shape says [%" PRIu64 ", %" PRIu64 "], which does not fit its %u-bit codes", shape[0],
                   shape[1], module->group->weights.bits);
    return CLQ_OK;
}

static clq_status check_modules(scan *state, clq_error *error)
{
    const clqi_checker *checker = state->checker;
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_group *group = checker->modules[i].group;
        if (group && group->packing == CLQI_PACKING_WORDS)
            CLQI_TRY(check_stated_shape(state, &checker->modules[i], error));
        if (!group || checker->model.infos[i].first_fused == i)
            continue;
        CLQI_TRY(compare_fused(state, i, "weight_global_scale", CLQI_ERROR_RULE("fused-global-scale"), error));
        CLQI_TRY(compare_fused(state, i, "input_global_scale", CLQI_WARNING_RULE("fused-input-scale"), error));
        CLQI_TRY(compare_fused(state, i, "input_scale", CLQI_WARNING_RULE("fused-input-scale"), error));
    }
    return CLQ_OK;
}

static int compare_floats(const void *first, const void *second)
{
    return (*(const float *)first > *(const float *)second) - (*(const float *)first < *(const float *)second);
}

static clq_status check_outliers(scan *state, clq_error *error)
{
    const clqi_checker *checker = state->checker;
    CLQI_TRY(clqi_scratch_reserve(&state->reader.staging, (checker->module_count + 1) * sizeof(float), error));
    float *scales = state->reader.staging.data, greatest = 0;
    size_t count = 0, worst = 0;
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_group *group = checker->modules[i].group;
        if (!group || !group->inputs.bits || group->inputs.is_float)
            continue;
        CLQI_TRY(read_scalar(state, i, "input_scale", &scales[count], error));
        if (scales[count] > greatest) {
            greatest = scales[count];
            worst = i;
        }
        count += scales[count] > 0;
    }
    qsort(scales, count, sizeof *scales, compare_floats);
    if (count && greatest > OUTLIER_RATIO * scales[count / 2])
        clqi_found(checker->findings, CLQI_WARNING_RULE("activation-outliers"), CLQI_IN_ALL,
                   checker->modules[worst].name,
                   "its static input scale is %.0f times the median, so ordinary activations round to nothing; use "
                   "dynamic activations or FP8",
                   greatest / scales[count / 2]);
    return CLQ_OK;
}

clq_status clqi_check_scales(const clqi_checker *checker, const clqi_notifier *notifier, clq_error *error)
{
    scan state = {.checker = checker, .notifier = notifier};
    clq_status status = clqi_scratch_reserve(&state.reader.scales, CHUNK_BYTES, error);
    if (status == CLQ_OK)
        status = scan_all(&state, error);
    if (status == CLQ_OK)
        status = check_modules(&state, error);
    if (status == CLQ_OK)
        status = check_outliers(&state, error);
    clqi_reader_close(&state.reader);
    return status;
}
