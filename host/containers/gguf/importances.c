#include "containers/gguf/importances.h"

#include <inttypes.h>
#include <stdlib.h>

#include "containers/gguf/mixes.h"

/* Tensors of one kind, for a warning. */
typedef struct tally {
    size_t count;
    clqi_text first;
} tally;

typedef struct assignment {
    const clqi_imatrix *imatrix;
    const char *path;
    const clqi_model *model;
    const clqi_gguf_source *gguf_source;
    bool *is_matched; /* for each entry */
    size_t matched;
    tally missing, all_zero, some_zero;
} assignment;

static void count(tally *kind, const char *name)
{
    if (kind->count++ == 0)
        clqi_text_append(&kind->first, "%s", name);
}

clqi_imatrix_address clqi_imatrix_address_of(const clqi_model *model, const clqi_gguf_source *gguf_source,
                                             size_t tensor)
{
    const clqi_stored_tensor *own = &model->table.tensors[tensor];
    clqi_imatrix_address address = {.experts = 1};
    if (gguf_source) {
        const clqi_gguf_place *place = &gguf_source->places[tensor];
        const clqi_gguf_tensor *stored = &gguf_source->gguf.tensors[place->stored];
        clqi_text_append(&address.name, "%s", stored->name);
        if (own->rank == 2 && own->shape[0]) {
            address.expert = place->first_row / own->shape[0];
            address.experts = stored->rows / own->shape[0];
        }
        return address;
    }
    const clqi_gguf_family *family = clqi_gguf_family_of_config(model->folder.config);
    clqi_gguf_slot slot;
    if (!clqi_gguf_slot_of_hub_name(family ? family : &clqi_gguf_usual_names, own->name, &slot))
        return address;
    const bool is_stacked = clqi_gguf_is_stacked(slot.module);
    return (clqi_imatrix_address){clqi_gguf_name(&slot), is_stacked ? slot.expert : 0, !is_stacked};
}

static int compare_floats(const void *first, const void *second)
{
    const float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

/* A zero says only that the text never reached the column, and the search would take it as leave to ruin its weights.
 * It becomes the median of the others. */
static clq_status fill_zeros(float *values, uint64_t columns, uint64_t *zeros, clq_error *error)
{
    for (uint64_t i = 0; i < columns; i++)
        *zeros += values[i] == 0;
    if (*zeros == 0 || *zeros == columns)
        return CLQ_OK;
    float *sorted = calloc(columns + 1, sizeof *sorted);
    if (!sorted)
        return CLQI_OUT_OF_MEMORY(error);
    memcpy(sorted, values, columns * sizeof *sorted);
    qsort(sorted, columns, sizeof *sorted, compare_floats);
    for (uint64_t i = 0; i < columns; i++)
        values[i] = values[i] == 0 ? sorted[(*zeros + columns) / 2] : values[i];
    free(sorted);
    return CLQ_OK;
}

static bool fits(const clqi_imatrix_entry *entry, const clqi_imatrix_address *address, uint64_t columns)
{
    const uint64_t values = entry->experts * entry->columns;
    if (!columns || values % columns || (entry->experts > 1 && entry->columns != columns))
        return false;
    return address->experts ? values / columns == address->experts : values / columns > address->expert;
}

/* Leaves `importances` NULL for a tensor that is to be quantized without. */
static clq_status look_up(assignment *job, size_t tensor, bool is_quantized, const float **importances,
                          clq_error *error)
{
    const clqi_stored_tensor *own = &job->model->table.tensors[tensor];
    const clqi_imatrix_address address = clqi_imatrix_address_of(job->model, job->gguf_source, tensor);
    const clqi_imatrix_entry *entry = clqi_imatrix_find(job->imatrix, address.name.chars);
    const uint64_t columns = own->rank ? own->shape[own->rank - 1] : 0;
    /* llama-imatrix gives these none unless it is asked to, and an embedding none that mean anything. */
    const bool is_embedding = clqi_gguf_is_embedding(address.name.chars);
    if (!entry && is_quantized && !is_embedding && strcmp(address.name.chars, "output.weight") != 0)
        count(&job->missing, own->name);
    if (!entry)
        return CLQ_OK;
    job->is_matched[entry - job->imatrix->entries] = true;
    if (!is_quantized || (is_embedding && !fits(entry, &address, columns)))
        return CLQ_OK;
    if (!fits(entry, &address, columns))
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: it has %" PRIu64 " importances for '%s', but the model's '%s' has rows of %" PRIu64
                         "%s, so it is another model's",
                         job->path, entry->experts * entry->columns, entry->name, own->name, columns,
                         address.experts == 1 ? "" : " in each expert");
    float *values = entry->mean_squares + address.expert * columns;
    uint64_t zeros = 0;
    CLQI_TRY(fill_zeros(values, columns, &zeros, error));
    if (zeros)
        count(zeros == columns ? &job->all_zero : &job->some_zero, own->name);
    *importances = zeros == columns ? NULL : values;
    job->matched++;
    return CLQ_OK;
}

/* GGUF's types, which have no row in the table of schemes, always do. */
static bool searches(const clqi_format *format)
{
    return format && (!format->scheme || format->options.scale_rule >= CLQ_RULE_SEARCH);
}

static void warn_of(const assignment *job, const tally *kind, const char *fault, const clqi_notifier *notifier)
{
    if (kind->count == 1)
        clqi_warn(notifier, "%s: %s: %s", job->path, fault, kind->first.chars);
    else if (kind->count)
        clqi_warn(notifier, "%s: %s: %s and %zu more", job->path, fault, kind->first.chars, kind->count - 1);
}

static clq_status conclude(const assignment *job, const clqi_notifier *notifier, clq_error *error)
{
    const bool knows_every_name = job->gguf_source || clqi_gguf_family_of_config(job->model->folder.config);
    tally strangers = {0};
    for (size_t i = 0; i < job->imatrix->count; i++) {
        const char *name = job->imatrix->entries[i].name;
        if (!job->is_matched[i] && knows_every_name && strcmp(name, "output.weight") != 0)
            count(&strangers, name);
    }
    if (!job->matched && job->missing.count)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: it has importances for none of the model's matrices, such as '%s'; its first entry is "
                         "'%s'",
                         job->path, job->missing.first.chars, job->imatrix->entries[0].name);
    if (!job->matched)
        clqi_warn(notifier, "%s: it is not used, since nothing in this job searches for scales", job->path);
    warn_of(job, &strangers, "it may be another model's, since this one lacks some of its entries", notifier);
    warn_of(job, &job->missing, "it has no importances for these matrices, so they are quantized without", notifier);
    warn_of(job, &job->all_zero, "these matrices have only zero importances, so they are quantized without", notifier);
    warn_of(job, &job->some_zero, "these matrices have some zero importances, which are taken as their median",
            notifier);
    return CLQ_OK;
}

clq_status clqi_imatrix_assign(const clqi_imatrix *imatrix, const char *path, const clqi_gguf_source *gguf_source,
                               clqi_plan *plans, size_t plan_count, const clqi_notifier *notifier, clq_error *error)
{
    assignment job = {imatrix, path, plans->model, gguf_source, .is_matched = calloc(imatrix->count, sizeof(bool))};
    clq_status status = job.is_matched ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t tensor = 0; tensor < job.model->table.count && status == CLQ_OK; tensor++) {
        bool is_quantized = false;
        for (size_t i = 0; i < plan_count; i++)
            is_quantized |= searches(plans[i].choices[tensor].format);
        const float *importances = NULL;
        status = look_up(&job, tensor, is_quantized, &importances, error);
        for (size_t i = 0; i < plan_count; i++)
            plans[i].choices[tensor].importances = searches(plans[i].choices[tensor].format) ? importances : NULL;
    }
    if (status == CLQ_OK)
        status = conclude(&job, notifier, error);
    free(job.is_matched);
    return status;
}
