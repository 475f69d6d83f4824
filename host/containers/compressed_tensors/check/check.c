#include "containers/compressed_tensors/check/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/check/checker.h"
#include "containers/compressed_tensors/layout.h"
#include "model/names.h"

const char *const clqi_compressed_tensors_loaders[] = {
    [CLQI_TRANSFORMERS_4] = "transformers-4",
    [CLQI_TRANSFORMERS_5] = "transformers-5",
    [CLQI_VLLM] = "vllm",
    NULL,
};

/* Matrices, and whatever could be a stack of experts. */
static bool is_weight(const clqi_stored_names *names, const clqi_stored_tensor *tensor)
{
    const char *last = clqi_last_part(tensor->name);
    if (tensor->rank != 2 || last == tensor->name)
        return tensor->rank == 3 && !strstr(last, "weight_") && !strstr(last, "scale");
    return strcmp(last, "weight_packed") == 0 ||
           (strcmp(last, "weight") == 0 && !clqi_find_sibling(names, tensor->name, "weight_packed").stored);
}

static clq_status add_module(clqi_checker *checker, const clqi_stored_tensor *tensor, clq_error *error)
{
    const size_t length =
        tensor->rank == 2 ? (size_t)(clqi_last_part(tensor->name) - 1 - tensor->name) : strlen(tensor->name);
    clqi_module *module = &checker->modules[checker->module_count++];
    *module = (clqi_module){
        .name = strndup(tensor->name, length),
        .weight = tensor,
        .is_quantized = clqi_name_ends_with(tensor->name, "_packed") || clqi_stored_dtype_bits(tensor->dtype) <= 8,
    };
    if (!module->name)
        return CLQI_OUT_OF_MEMORY(error);
    char name[CLQI_MAX_NAME_BYTES + 16];
    (void)snprintf(name, sizeof name, "%s%s", module->name, tensor->rank == 2 ? ".weight" : "");
    return clqi_model_add(&checker->model, name, tensor->dtype, tensor->rank, tensor->shape,
                          &(clqi_tensor_info){.dtype = CLQ_F32}, error);
}

static clq_status list_modules(clqi_checker *checker, clq_error *error)
{
    const clqi_model_folder *folder = checker->names.folder;
    const char *type = json_string_value(json_object_get(folder->config, "model_type"));
    checker->model.folder.config = json_incref(folder->config);
    checker->model.type = type ? type : "";
    checker->model.family = clqi_family_of(folder->config);
    checker->modules = calloc(json_object_size(checker->names.shards) + 1, sizeof *checker->modules);
    if (!checker->modules)
        return CLQI_OUT_OF_MEMORY(error);
    for (const clqi_shard *shard = folder->shards; shard < folder->shards + folder->shard_count; shard++) {
        for (size_t i = 0; i < shard->table.count; i++) {
            if (is_weight(&checker->names, &shard->table.tensors[i]))
                CLQI_TRY(add_module(checker, &shard->table.tensors[i], error));
        }
    }
    return clqi_model_assign_roles(&checker->model, error);
}

static const clqi_module *first_quantized(const clqi_checker *checker)
{
    for (size_t i = 0; i < checker->module_count; i++) {
        if (checker->modules[i].is_quantized)
            return &checker->modules[i];
    }
    return NULL;
}

static clq_status find_config(clqi_checker *checker, clq_error *error)
{
    const json_t *config = checker->names.folder->config;
    checker->config = json_object_get(config, "quantization_config");
    if (!json_object_size(checker->config))
        checker->config = json_object_get(json_object_get(config, "text_config"), "quantization_config");
    const char *method = json_string_value(json_object_get(checker->config, "quant_method"));
    if (method && strcmp(method, "compressed-tensors") == 0)
        return CLQ_OK;
    if (method)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is quantized with %s, and clquant checks only compressed-tensors",
                         method);
    if (!first_quantized(checker))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "it is not a compressed-tensors checkpoint, so there is nothing to check");
    checker->config = NULL;
    clqi_found(checker->findings, CLQI_ERROR_RULE("config"), CLQI_IN_ALL, first_quantized(checker)->name,
               "it is quantized, but config.json has no quantization_config with a quant_method");
    return CLQ_OK;
}

/* Leaves the groups unreadable if the other rules cannot be applied. */
static clq_status check_headers(clqi_checker *checker, const clqi_model_folder *folder, clq_error *error)
{
    CLQI_TRY(clqi_stored_names_make(folder, &checker->names, error));
    CLQI_TRY(list_modules(checker, error));
    CLQI_TRY(find_config(checker, error));
    if (checker->config)
        CLQI_TRY(clqi_groups_read(checker->config, &checker->groups, checker->findings, error));
    if (checker->groups.is_readable)
        CLQI_TRY(clqi_check_coverage(checker, error));
    if (checker->groups.is_readable) {
        clqi_check_cache_parts(checker);
        clqi_check_embeddings(checker);
        clqi_check_for_vllm(checker);
    }
    return CLQ_OK;
}

static void close_checker(clqi_checker *checker)
{
    for (size_t i = 0; i < checker->module_count; i++)
        free(checker->modules[i].name);
    free(checker->modules);
    free(checker->groups.items);
    clqi_model_free(&checker->model);
    clqi_stored_names_free(&checker->names);
}

clq_status clqi_compressed_tensors_check(const char *path, bool headers_only, const clqi_notifier *notifier,
                                         clqi_findings *findings, clq_error *error)
{
    clqi_model_folder folder = {0};
    clqi_checker checker = {.findings = findings};
    clq_status status = clqi_model_folder_open(path, &folder, error);
    if (status == CLQ_OK && (status = check_headers(&checker, &folder, error)) == CLQ_UNSUPPORTED)
        clqi_error_prefix(error, "%s", path);
    if (status == CLQ_OK && checker.groups.is_readable)
        status = clqi_check_whole_model(&checker, error);
    if (status == CLQ_OK && checker.groups.is_readable && !headers_only)
        status = clqi_check_scales(&checker, notifier, error);
    close_checker(&checker);
    clqi_model_folder_close(&folder);
    return status;
}

/* The planner has its own warnings, with the same facts, for what clqi_check_whole_model() would find. */
clq_status clqi_compressed_tensors_check_sink(const clqi_sink *sink, const clqi_notifier *notifier, clq_error *error)
{
    const clqi_checkpoint_sink *laid_out = (const clqi_checkpoint_sink *)sink;
    clqi_model_folder folder = {.config = laid_out->config, .shard_count = sink->file_count};
    folder.shards = calloc(sink->file_count + 1, sizeof *folder.shards);
    if (!folder.shards)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < sink->file_count; i++)
        folder.shards[i] =
            (clqi_shard){.path = sink->files[i].name, .name = sink->files[i].name, .table = laid_out->tables[i]};
    clqi_findings findings = {.loaders = clqi_compressed_tensors_loaders, .asked = CLQI_IN_ALL};
    clqi_checker checker = {.findings = &findings};
    clq_status status = check_headers(&checker, &folder, error);
    if (status == CLQ_OK)
        status = clqi_findings_finish(&findings, error);
    if (status == CLQ_OK)
        clqi_findings_warn(&findings, sink->plan->label, notifier);
    close_checker(&checker);
    clqi_findings_free(&findings);
    free(folder.shards);
    return status;
}
