/* clq_dequantize_checkpoint(): its plan. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "base/tensor.h"
#include "io/limits.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"

/* The matrices that make up one tensor of all experts. */
typedef struct expert_stack {
    const char *first_suffix;
    const char *name;
    uint64_t count;
    const char *matrices[2];
} expert_stack;

static const expert_stack stacks[] = {
    {".experts.0.gate_proj.weight", "gate_up_proj", 2, {"gate_proj", "up_proj"}},
    {".experts.0.down_proj.weight", "down_proj", 1, {"down_proj"}},
};

static size_t find_matrix(const clqi_model *model, const char *first, const expert_stack *stack, uint64_t position)
{
    char name[CLQI_MAX_NAME_BYTES + 64];
    (void)snprintf(name, sizeof name, "%.*s.experts.%" PRIu64 ".%s.weight",
                   (int)(strlen(first) - strlen(stack->first_suffix)), first, position / stack->count,
                   stack->matrices[position % stack->count]);
    const clqi_stored_tensor *tensor = clqi_tensor_table_find(&model->table, name);
    return tensor ? (size_t)(tensor - model->table.tensors) : CLQI_NO_TENSOR;
}

/* Without a quantization_config, transformers wants such a model's experts as one [experts, inputs, outputs]. */
static clq_status stack_experts(clqi_job *job, size_t first, const expert_stack *stack, clq_error *error)
{
    const clqi_model *model = &job->model;
    const clqi_stored_tensor *like = &model->table.tensors[first];
    const clqi_stored_dtype dtype = clqi_job_plain_dtype(job, first);
    const size_t shard = (size_t)(model->sources[first].values.shard - model->folder.shards);
    clqi_tensor_table *table = &job->products[0].shards[shard].table;
    const uint64_t run = like->shape[0] * clqi_stored_dtype_bits(dtype) / 8;
    uint64_t count = 0;
    for (size_t index = first; index != CLQI_NO_TENSOR; index = find_matrix(model, like->name, stack, ++count)) {
        const clqi_stored_tensor *matrix = &model->table.tensors[index];
        if (matrix->rank != 2 || matrix->count == 0 || memcmp(matrix->shape, like->shape, 2 * sizeof(uint64_t)) != 0 ||
            clqi_job_plain_dtype(job, index) != dtype || !clqi_model_exact_dtype(model, index))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: '%s' is not a float matrix like the other experts'",
                             model->sources[index].values.shard->path, matrix->name);
        job->products[0].targets[index] = (clqi_target){
            .shard = shard,
            .parts = {(uint32_t)table->count + 1},
            .offset = ((count - count % stack->count) * like->shape[1] + count % stack->count) * run,
            .column_stride = stack->count * run,
        };
    }
    if (count % stack->count != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: an expert beside '%s' has no up_proj",
                         model->folder.shards[shard].path, like->name);
    char name[CLQI_MAX_NAME_BYTES + 64];
    (void)snprintf(name, sizeof name, "%.*s.experts.%s", (int)(strlen(like->name) - strlen(stack->first_suffix)),
                   like->name, stack->name);
    const uint64_t shape[] = {count / stack->count, like->shape[1], stack->count * like->shape[0]};
    return clqi_tensor_table_add(table, name, dtype, 3, shape, error);
}

static clq_status stack_all_experts(clqi_job *job, clq_error *error)
{
    for (size_t i = 0; i < job->model.table.count; i++) {
        for (size_t j = 0; j < sizeof stacks / sizeof *stacks; j++) {
            if (clqi_name_ends_with(job->model.table.tensors[i].name, stacks[j].first_suffix))
                CLQI_TRY(stack_experts(job, i, &stacks[j], error));
        }
    }
    return CLQ_OK;
}

/* True without memory. */
static bool restate_dtype(json_t *config, clq_dtype dtype)
{
    static const char *const keys[] = {"dtype", "torch_dtype"};
    bool failed = false;
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (json_is_string(json_object_get(config, keys[i])))
            failed |= json_object_set_new(config, keys[i], json_string(clqi_torch_dtype_name(dtype))) != 0;
    }
    return failed;
}

static clq_status plan(clqi_job *job, const char *model, clq_error *error)
{
    if (job->float_dtype && !clqi_dtype_is_float(job->float_dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a model is dequantized to f32, f16 or bf16");
    CLQI_TRY(clqi_job_open(job, model, error));
    bool has_quantized = false;
    for (size_t i = 0; i < job->model.table.count; i++)
        has_quantized |= job->model.sources[i].format.scheme != NULL;
    if (!has_quantized)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has no quantized layer", model);
    if (clqi_expert_order_of(job->model.type) == CLQI_EXPERTS_IN_OUT)
        CLQI_TRY(stack_all_experts(job, error));

    clqi_product *product = &job->products[0];
    CLQI_TRY(clqi_product_plain_config(job, product, error));
    json_t *config = job->float_dtype ? product->config : NULL;
    bool failed = restate_dtype(config, job->float_dtype);
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at))
        failed |= restate_dtype(json_object_iter_value(at), job->float_dtype);
    return failed ? CLQI_OUT_OF_MEMORY(error) : clqi_product_lay_out(job, product, error);
}

clq_status clq_dequantize_checkpoint(clq_context *context, const char *model, const char *output,
                                     const clq_dequantize_checkpoint_options *options, clq_checkpoint_report **report,
                                     clq_error *error)
{
    if (report)
        *report = NULL;
    clq_dequantize_checkpoint_options given;
    CLQI_TRY(clqi_options_read(options, &given, sizeof given, error));
    clqi_job job = {
        .context = context,
        .options = {.force = given.force, .tile_bytes = given.tile_bytes},
        .dequantizes = true,
        .float_dtype = given.dtype,
        .path = output,
        .product_count = 1,
    };
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = clqi_job_run(&job, plan(&job, model, error), report, error);
    clqi_float_mode_restore(&callers_mode);
    clqi_job_close(&job);
    return status;
}
