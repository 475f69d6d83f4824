#include "containers/compressed_tensors/loaders.h"

#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/layout.h"
#include "model/embeddings.h"
#include "model/names.h"

enum {
    MARLIN_OUTPUTS = 64,
};

/* Some models have adapters built in, and those have other matrices in their layers too. */
static bool is_adapter(const clqi_model *model)
{
    bool has_lora = false;
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_stored_tensor *tensor = &model->table.tensors[i];
        const bool is_lora = strstr(tensor->name, "lora_") != NULL;
        if (!is_lora && tensor->rank == 2 && clqi_layer_number(tensor->name, clqi_module_length(tensor->name)) &&
            model->folder.config)
            return false;
        has_lora |= strstr(tensor->name, ".lora_A.") || strstr(tensor->name, ".lora_down.");
    }
    return has_lora;
}

clq_status clqi_compressed_tensors_check_model(const clqi_model *model, clq_error *error)
{
    if (is_adapter(model))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: this is a LoRA adapter, not a model. Merge it into its base model first (PEFT's "
                         "merge_and_unload(), then save_pretrained()), and quantize that",
                         model->path);
    for (size_t i = 0; i < model->table.count; i++) {
        if (clqi_family_transposes(&model->family, &model->table.tensors[i]))
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "%s: GPT-2's family stores its layers transposed, as Conv1D, which the compressed-tensors "
                             "format cannot describe",
                             model->infos[i].path);
    }
    return CLQ_OK;
}

static bool has_tied_head(const json_t *config)
{
    return json_is_true(json_object_get(config, "tie_word_embeddings")) ||
           json_is_true(json_object_get(json_object_get(config, "text_config"), "tie_word_embeddings"));
}

const char *clqi_why_loaders_need_floats(const clqi_model *model, size_t tensor)
{
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING && !clqi_is_token_table(model, tensor))
        return clqi_role_name(CLQI_ROLE_EMBEDDING);
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING && clqi_model_shares_token_table(model))
        return "embedding, which loaders share with another module";
    if (clqi_name_ends_with(model->table.tensors[tensor].name, "lm_head.weight") &&
        has_tied_head(model->folder.config) && !model->has_untied_head)
        return "output head, tied to the embedding";
    return NULL;
}

/* The gates of a linear attention have a row for each head. */
static bool is_too_short_for_marlin(const clqi_model *model, size_t tensor)
{
    const char *name = model->table.tensors[tensor].name;
    if (!clqi_name_ends_with(name, ".in_proj_a.weight") && !clqi_name_ends_with(name, ".in_proj_b.weight") &&
        !clqi_name_ends_with(name, ".in_proj_ba.weight"))
        return false;
    uint64_t outputs = 0;
    for (size_t i = model->infos[tensor].first_fused; i != CLQI_NO_TENSOR; i = model->infos[i].next_fused)
        outputs += model->table.tensors[i].shape[0];
    return outputs % MARLIN_OUTPUTS != 0;
}

/* Where vLLM takes no quantized embedding at all, only transformers has a say. */
static const char *why_lookup_misreads(const clqi_model *model, size_t tensor, const clqi_format *format)
{
    const uint32_t bits = format->scheme->bits;
    if (clqi_storage_of(format)->codes != CLQI_STORED_I32 || format->options.asymmetric)
        return "loaders take embeddings only as symmetric, weight-only integers";
    if ((model->family.traits & CLQI_VLLM_PACKS_EMBEDDING) &&
        (32 % bits != 0 || model->table.tensors[tensor].shape[1] * bits % 32 != 0))
        return "vLLM looks up embeddings only of 2, 4 or 8 bits, in rows of whole words";
    return NULL;
}

/* Loaders work out the group size from the shapes, so a short last group would load with wrong values. */
const char *clqi_why_loaders_misread(const clqi_model *model, size_t tensor, const clqi_format *format)
{
    const uint64_t *shape = model->table.tensors[tensor].shape;
    if (shape[0] % format->scheme->block_rows != 0 || shape[1] % clqi_max(clqi_format_group(format), 1) != 0)
        return CLQI_NOT_DIVISIBLE;
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING)
        return why_lookup_misreads(model, tensor, format);
    if (clqi_storage_of(format)->codes == CLQI_STORED_I32 && is_too_short_for_marlin(model, tensor))
        return "Marlin's kernels need a multiple of 64 outputs";
    return NULL;
}

static clqi_format *dynamic_twin(clqi_plan *plan, const clqi_format *format)
{
    clqi_format *twin = plan->formats;
    while (twin < plan->formats + plan->format_count &&
           (twin->scheme != format->scheme || twin->activations != CLQ_ACTIVATIONS_DYNAMIC))
        twin++;
    if (twin == plan->formats + plan->format_count) {
        *twin = *format;
        twin->activations = CLQ_ACTIVATIONS_DYNAMIC;
        twin->tensor_count = 0;
        plan->format_count++;
    }
    return twin;
}

void clqi_fit_experts(clqi_plan *plan)
{
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const char *name = plan->model->table.tensors[i].name;
        const clqi_format *format = plan->choices[i].format;
        if (!format || format->activations != CLQ_ACTIVATIONS_STATIC || clqi_format_has_global_scale(format) ||
            !clqi_experts_length(name, clqi_module_length(name)))
            continue;
        clqi_format *twin = dynamic_twin(plan, format);
        plan->formats[format - plan->formats].tensor_count--;
        twin->tensor_count++;
        plan->choices[i].format = twin;
    }
}

void clqi_fit_embeddings(clqi_plan *plan)
{
    if ((plan->model->family.traits & CLQI_VLLM_PACKS_EMBEDDING) || clqi_plan_used_formats(plan) == 1)
        return;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_format *format = plan->choices[i].format;
        if (!format || plan->model->infos[i].role != CLQI_ROLE_EMBEDDING || format->scheme->bits != 8)
            continue;
        clqi_format *twin = &plan->formats[plan->format_count++];
        *twin = *format;
        twin->is_unpacked = true;
        twin->options.biased_codes = false;
        twin->tensor_count = 1;
        plan->formats[format - plan->formats].tensor_count--;
        plan->choices[i].format = twin;
    }
}

static bool has_encoder_and_decoder(const clqi_model *model)
{
    return json_is_true(json_object_get(model->folder.config, "is_encoder_decoder")) ||
           clqi_is_listed("t5 mt5 umt5 whisper", model->type, strlen(model->type));
}

void clqi_note_loading(clqi_sink *sink)
{
    const clqi_plan *plan = sink->plan;
    if (plan->model->folder.config && !(plan->model->family.traits & CLQI_TESTED))
        clqi_text_append(
            &sink->notes,
            "The model type '%.100s' is untested: compare its outputs with the original's before you rely on them.\n",
            plan->model->type);
    const size_t head = clqi_model_find(plan->model, CLQI_HEAD_NAME);
    if (plan->model->has_untied_head && !plan->model->infos[head].stored_bytes)
        clqi_text_append(&sink->notes, "The head is now a copy of the embeddings, since loaders tie only floats.\n");
    /* transformers decodes the weights in the model's first call, but generate() calls the encoder before that. */
    if (has_encoder_and_decoder(plan->model))
        clqi_text_append(&sink->notes, "To use generate() in transformers, %s.\n",
                         clqi_plan_used_formats(plan) == 1
                             ? "load it with quantization_config=CompressedTensorsConfig(run_compressed=False)"
                             : "first call model.hf_quantizer.compressor.decompress_model(model)");
    for (const clqi_format *format = plan->formats; format < plan->formats + plan->format_count; format++) {
        if (format->tensor_count && format->scheme->scale_format == CLQ_SCALE_E8M0 &&
            format->activations == CLQ_ACTIVATIONS_NONE)
            clqi_text_append(&sink->notes,
                             "vLLM quantizes the activations of %s too, on a GPU that can multiply in it.\n",
                             format->scheme->name);
    }
}

static void warn_of_outliers(const clqi_plan *plan, const clqi_notifier *notifier)
{
    size_t count = 0, worst = CLQI_NO_TENSOR;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_choice *choice = &plan->choices[i];
        if (!choice->has_input_outliers || !choice->format || !choice->format->scheme->is_integer ||
            choice->format->activations != CLQ_ACTIVATIONS_STATIC)
            continue;
        if (count++ == 0 || choice->input_amax > plan->choices[worst].input_amax)
            worst = i;
    }
    if (count)
        clqi_warn(notifier,
                  "the table shows outliers in the inputs of %zu layers, such as %s, so one int8 scale for each will "
                  "cost much accuracy. Use --activations dynamic, or --scheme fp8",
                  count, plan->model->table.tensors[worst].name);
}

static clq_status warn_of_transformers(const clqi_checkpoint_sink *sink, const clqi_notifier *notifier,
                                       clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    clqi_faults faults = {0};
    CLQI_TRY(clqi_find_transformers_faults(sink, &faults, error));
    for (const clqi_fault *fault = faults.items; fault < faults.items + faults.count; fault++) {
        clqi_text subject = {0};
        if (fault->subject)
            clqi_text_append(&subject, ", %.*s", (int)clqi_module_length(fault->subject), fault->subject);
        if (fault->subject && fault->count > 1)
            clqi_text_append(&subject, " and %zu more", fault->count - 1);
        clqi_warn(notifier, "%s%sin transformers 5 (as of 5.27)%s: %s", plan->label ? plan->label : "",
                  plan->label ? ": " : "", subject.chars, fault->message.chars);
    }
    return CLQ_OK;
}

/* The format of the embeddings, and of a head that was made of them, has no activations whatever was asked. */
static bool has_linear_layers(const clqi_plan *plan, const clqi_format *format)
{
    for (size_t i = 0; format->tensor_count && i < plan->model->table.count; i++) {
        if (plan->choices[i].format == format && plan->model->infos[i].role != CLQI_ROLE_EMBEDDING &&
            !clqi_is_untied_head(plan->model, i))
            return true;
    }
    return false;
}

static void warn_of_second_copy(const clqi_sink *sink, const clqi_notifier *notifier)
{
    const clqi_model *model = sink->plan->model;
    uint64_t before = 0, after = 0;
    for (size_t i = 0; model->has_untied_head && i < model->table.count; i++) {
        if (clqi_is_untied_head(model, i) || clqi_is_token_table(model, i)) {
            before += model->infos[i].stored_bytes;
            after += sink->placements[i].bytes;
        }
    }
    if (before && after >= before)
        clqi_warn(notifier,
                  "--embeddings saves nothing here: loaders cannot tie a head to quantized embeddings, and the two "
                  "take %llu bytes, where the original has %llu. Use fewer bits, or leave it out",
                  (unsigned long long)after, (unsigned long long)before);
}

clq_status clqi_warn_of_loaders(const clqi_sink *sink, clq_activations wanted, const clqi_notifier *notifier,
                                clq_error *error)
{
    const clqi_plan *plan = sink->plan;
    for (const clqi_format *format = plan->formats; format < plan->formats + plan->format_count; format++) {
        const clqi_storage *storage = clqi_storage_of(format);
        if (!has_linear_layers(plan, format))
            continue;
        if (storage->scale_type && plan->model->folder.config && plan->model->dtype != CLQ_BF16)
            clqi_warn(notifier, "the model is %s, but transformers loads %s only with dtype=torch.bfloat16",
                      clq_dtype_name(plan->model->dtype), storage->scheme);
        if (wanted == CLQ_ACTIVATIONS_STATIC && format->activations == CLQ_ACTIVATIONS_DYNAMIC &&
            storage->input_max != 0)
            clqi_warn(notifier, "vLLM takes no static activations for %s experts, so theirs are dynamic",
                      storage->scheme);
        else if (wanted != CLQ_ACTIVATIONS_DEFAULT && wanted != format->activations)
            clqi_warn(notifier, "%s has no %s activations, so they are %s", storage->scheme,
                      clqi_activations_name(wanted),
                      format->activations == CLQ_ACTIVATIONS_NONE ? "not quantized" : "dynamic");
    }
    warn_of_outliers(plan, notifier);
    warn_of_second_copy(sink, notifier);
    return warn_of_transformers((const clqi_checkpoint_sink *)sink, notifier, error);
}
