#include "containers/gguf/types.h"

#include <inttypes.h>
#include <stdlib.h>

#include "model/names.h"
#include "model/pattern.h"

typedef enum request_kind {
    IGNORE,
    LAYER_SCHEME,
    TENSOR_TYPE, /* a regular expression that may match anywhere in a GGUF name */
} request_kind;

static clq_status make_pattern(const char *text, request_kind kind, clqi_pattern **pattern, const clq_gguf_type **type,
                               clq_error *error)
{
    const char *equals = kind == IGNORE ? strchr(text, '\0') : strrchr(text, '=');
    if (kind != IGNORE && (!equals || equals == text))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is not PATTERN=TYPE, such as %s=Q6_K", text,
                         kind == TENSOR_TYPE ? "ffn_down" : "down_proj");
    if (kind != IGNORE)
        CLQI_TRY(clqi_gguf_type_parse(equals + 1, type, error));
    clqi_writer writer = {0};
    clqi_write_format(&writer, kind == TENSOR_TYPE ? "re:(?i).*?(?:%.*s)" : "%.*s", (int)(equals - text), text);
    char *expression = NULL;
    size_t length = 0;
    CLQI_TRY(clqi_writer_finish(&writer, &expression, &length, error));
    const clq_status status = clqi_pattern_create(expression, length, pattern, error);
    free(expression);
    return status;
}

/* An earlier wish for a tensor stands. One for an expert is for all that are stacked with it. */
static clq_status read_wish(const clqi_gguf_source *source, const char *text, request_kind kind,
                            const clqi_notifier *notifier, clqi_gguf_wish *wishes, clq_error *error)
{
    const clqi_tensor_table *table = &source->base.model.table;
    const clq_gguf_type *type = NULL;
    clqi_pattern *pattern = NULL;
    clq_status status = make_pattern(text, kind, &pattern, &type, error);
    for (size_t i = 0; i < table->count && status == CLQ_OK; i++) {
        const clqi_gguf_tensor *stored = &source->gguf.tensors[source->places[i].stored];
        const char *name = kind == TENSOR_TYPE ? stored->name : table->tensors[i].name;
        const size_t module = kind == TENSOR_TYPE ? 0 : clqi_module_length(name);
        clqi_gguf_wish *wish = &wishes[source->places[i].stored];
        bool matches = false;
        if (!clqi_gguf_why_kept(stored))
            status = clqi_pattern_match(pattern, name, module ? module : strlen(name), &matches, error);
        if (matches && !wish->type)
            *wish = type ? (clqi_gguf_wish){.type = type} : (clqi_gguf_wish){stored->type, "ignored on request"};
    }
    if (status == CLQ_OK && !clqi_pattern_was_used(pattern))
        clqi_warn(notifier, "'%s' matches no tensor that can be quantized", text);
    clqi_pattern_destroy(pattern);
    return status;
}

static clq_status read_outer_wishes(const clqi_gguf_source *source, const clq_checkpoint_options *options,
                                    const clqi_notifier *notifier, clqi_gguf_wish *wishes, clq_error *error)
{
    const clq_gguf_type *embedding_type = NULL, *head_type = NULL;
    if (options->token_embedding_type)
        CLQI_TRY(clqi_gguf_type_parse(options->token_embedding_type, &embedding_type, error));
    if (options->output_tensor_type)
        CLQI_TRY(clqi_gguf_type_parse(options->output_tensor_type, &head_type, error));
    const bool is_tied = !clqi_gguf_find(&source->gguf, "output.weight");
    if (is_tied && (options->leave_output_tensor || (embedding_type && head_type && embedding_type != head_type)))
        clqi_warn(notifier, "the model's head is its embedding, so %s has no effect; --token-embedding-type sets both",
                  options->leave_output_tensor ? "--leave-output-tensor" : "--output-tensor-type");
    for (size_t i = 0; i < source->gguf.count; i++) {
        const clqi_gguf_tensor *stored = &source->gguf.tensors[i];
        const char *why_kept = clqi_gguf_why_kept(stored);
        if (why_kept)
            wishes[i] = (clqi_gguf_wish){source->folder ? clqi_gguf_type_of_dtype(CLQ_F32) : stored->type, why_kept};
        else if (options->leave_output_tensor && strcmp(stored->name, "output.weight") == 0)
            wishes[i] = (clqi_gguf_wish){stored->type, "output head"};
        else if (embedding_type && clqi_gguf_is_embedding(stored->name))
            wishes[i].type = embedding_type;
        else if (clqi_gguf_is_head(&source->gguf, stored->name))
            wishes[i].type = head_type;
    }
    return CLQ_OK;
}

clq_status clqi_gguf_read_wishes(const clqi_gguf_source *source, const clq_checkpoint_options *options,
                                 const clqi_notifier *notifier, clqi_gguf_wish *wishes, clq_error *error)
{
    CLQI_TRY(read_outer_wishes(source, options, notifier, wishes, error));
    const char *const *const lists[] = {options->ignore, options->layer_schemes, options->tensor_types};
    for (request_kind kind = IGNORE; kind <= TENSOR_TYPE; kind++) {
        for (const char *const *text = lists[kind]; text && *text; text++)
            CLQI_TRY(read_wish(source, *text, kind, notifier, wishes, error));
    }
    return CLQ_OK;
}

static clq_status check_change(const clqi_gguf_request *request, const clqi_gguf_tensor *stored,
                               const clq_gguf_type *type, clq_error *error)
{
    if (type == stored->type || stored->type->block_values == 1)
        return CLQ_OK;
    const char *path = request->source->gguf.parts[stored->part].path;
    if (!stored->type->scheme)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: tensor '%s' is %s, which clquant can copy but not decode. Keep it with --ignore or "
                         "--scheme COPY, or start from the model in floats",
                         path, stored->name, stored->type->name);
    if (type->scheme && !request->options->allow_requantize)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: tensor '%s' is already %s, and quantizing it again adds to its error. Start from the "
                         "model in floats, or give --allow-requantize",
                         path, stored->name, stored->type->name);
    return CLQ_OK;
}

static clq_status add_tensors(const clqi_gguf_request *request, const clqi_mix *mix, const clq_gguf_type **types,
                              clqi_gguf *output, clq_error *error)
{
    const clqi_gguf *gguf = &request->source->gguf;
    const clqi_gguf_tensor *first_misfit = NULL;
    size_t misfits = 0;
    CLQI_TRY(clqi_mix_apply(mix, gguf, request->has_importances, types, error));
    for (size_t i = 0; i < gguf->count; i++) {
        const clqi_gguf_tensor *stored = &gguf->tensors[i];
        const clq_gguf_type *usual = request->options->pure && mix->base ? clqi_gguf_type_named(mix->base) : types[i];
        const clq_gguf_type *wanted = request->wishes[i].type ? request->wishes[i].type : usual;
        const clq_gguf_type *type = clqi_gguf_type_for_row(wanted, stored->columns);
        if (type != wanted && misfits++ == 0)
            first_misfit = stored;
        CLQI_TRY(check_change(request, stored, type, error));
        CLQI_TRY(clqi_gguf_add(output, stored->name, type, stored->rank, stored->shape, error));
    }
    if (first_misfit)
        clqi_warn(request->notifier,
                  "%s: %zu tensor%s another type than planned, as in llama-quantize, because its block must divide "
                  "the row. The first is %s, with rows of %" PRIu64 ", which becomes %s",
                  mix->name, misfits, misfits == 1 ? " gets" : "s get", first_misfit->name, first_misfit->columns,
                  clqi_gguf_find(output, first_misfit->name)->type->name);
    return CLQ_OK;
}

static void choose(const clqi_gguf_request *request, const clqi_gguf *output, size_t tensor, clqi_plan *plan)
{
    const size_t index = request->source->places[tensor].stored;
    const clq_gguf_type *type = output->tensors[index].type;
    const bool is_same = !request->source->folder && type == request->source->gguf.tensors[index].type;
    clqi_choice *choice = &plan->choices[tensor];
    choice->is_fixed = request->wishes[index].type != NULL;
    if (is_same || !type->scheme) {
        const char *why_kept = request->wishes[index].why_kept;
        choice->why_kept = why_kept ? why_kept : is_same ? "copied" : "a float type";
        choice->dtype = is_same ? choice->dtype : clqi_stored_dtype_of(clqi_gguf_type_dtype(type));
        return;
    }
    clqi_format *format = plan->formats;
    while (format->options.scheme != type->scheme)
        format++;
    format->tensor_count++;
    choice->format = format;
}

clq_status clqi_gguf_plan_mix(const clqi_gguf_request *request, const clqi_mix *mix, clqi_plan *plan, clqi_gguf *output,
                              clq_error *error)
{
    const clqi_model *model = &request->source->base.model;
    size_t type_count = 0;
    while (clq_gguf_type_at(type_count))
        type_count++;
    CLQI_TRY(clqi_plan_start(plan, model, type_count, error));
    plan->name = mix->name;
    for (size_t i = 0; i < type_count; i++)
        plan->formats[i] = (clqi_format){.options = *CLQ_QUANTIZE_OPTIONS(.scheme = clq_gguf_type_at(i)->scheme),
                                         .activations = CLQ_ACTIVATIONS_NONE};
    const clq_gguf_type **types = (const clq_gguf_type **)calloc(request->source->gguf.count + 1, sizeof(void *));
    const clq_status status = types ? add_tensors(request, mix, types, output, error) : CLQI_OUT_OF_MEMORY(error);
    free((void *)types);
    for (size_t i = 0; i < model->table.count && status == CLQ_OK; i++)
        choose(request, output, i, plan);
    return status;
}
