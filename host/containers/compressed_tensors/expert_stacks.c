/* Putting experts that are not quantized back into stacks. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/layout.h"
#include "io/limits.h"
#include "model/names.h"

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
    return clqi_model_find(model, name);
}

static clq_status place_stack(clqi_checkpoint_sink *sink, size_t first, const expert_stack *stack, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    const clqi_model *model = plan->model;
    const clqi_stored_tensor *like = &model->table.tensors[first];
    const clqi_stored_dtype dtype = plan->choices[first].dtype;
    const size_t shard = model->infos[first].shard;
    const uint64_t run = like->shape[0] * clqi_stored_dtype_bits(dtype) / 8;
    uint64_t count = 0;
    for (size_t index = first; index != CLQI_NO_TENSOR; index = find_matrix(model, like->name, stack, ++count)) {
        const clqi_stored_tensor *matrix = &model->table.tensors[index];
        if (matrix->rank != 2 || matrix->count == 0 || memcmp(matrix->shape, like->shape, 2 * sizeof(uint64_t)) != 0 ||
            plan->choices[index].dtype != dtype || !model->infos[index].dtype)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: '%s' is not a float matrix like the other experts'",
                             model->infos[index].path, matrix->name);
        sink->base.placements[index] = (clqi_placement){.file = shard, .bytes = run * like->shape[1], .row_step = 1};
        sink->entries[index] = (clqi_shard_entry){
            .parts = {(uint32_t)sink->tables[shard].count + 1},
            .offset = ((count - count % stack->count) * like->shape[1] + count % stack->count) * run,
            .column_stride = stack->count * run,
        };
    }
    if (count % stack->count != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: an expert beside '%s' has no up_proj", model->infos[first].path,
                         like->name);
    char name[CLQI_MAX_NAME_BYTES + 64];
    (void)snprintf(name, sizeof name, "%.*s.experts.%s", (int)(strlen(like->name) - strlen(stack->first_suffix)),
                   like->name, stack->name);
    const uint64_t shape[] = {count / stack->count, like->shape[1], stack->count * like->shape[0]};
    return clqi_tensor_table_add(&sink->tables[shard], name, dtype, 3, shape, error);
}

clq_status clqi_stack_experts(clqi_checkpoint_sink *sink, clq_error *error)
{
    const clqi_tensor_table *table = &sink->base.plan->model->table;
    for (size_t i = 0; i < table->count; i++) {
        for (size_t j = 0; j < CLQI_COUNT(stacks); j++) {
            if (clqi_name_ends_with(table->tensors[i].name, stacks[j].first_suffix))
                CLQI_TRY(place_stack(sink, i, &stacks[j], error));
        }
    }
    return CLQ_OK;
}

/* The matrices of a stack follow each other in the model. */
static clq_status restack(clqi_checkpoint_sink *sink, size_t first, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    const clqi_model *model = plan->model;
    const clqi_tensor_info *info = &model->infos[first];
    const clqi_stored_tensor *stack =
        clqi_tensor_table_find(&model->folder.shards[info->shard].table, info->stored_name);
    const clqi_stored_dtype dtype = plan->choices[first].dtype;
    const uint64_t bytes = model->table.tensors[first].count * clqi_stored_dtype_bits(dtype) / 8;
    for (size_t i = first; i < model->table.count && model->infos[i].stored_name == info->stored_name; i++) {
        sink->base.placements[i] = (clqi_placement){.file = info->shard, .bytes = bytes};
        sink->entries[i] =
            (clqi_shard_entry){.parts = {(uint32_t)sink->tables[info->shard].count + 1}, .offset = (i - first) * bytes};
    }
    return clqi_tensor_table_add(&sink->tables[info->shard], stack->name, dtype, stack->rank, stack->shape, error);
}

clq_status clqi_restack_kept_experts(clqi_checkpoint_sink *sink, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        if (!plan->choices[i].format && !sink->entries[i].parts[CLQI_WEIGHT_VALUES] &&
            clqi_model_restacks(plan->model, i))
            CLQI_TRY(restack(sink, i, error));
    }
    return CLQ_OK;
}
