/* What the rules of `check` share. Each file in this folder applies one kind of rule. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_CHECKER_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_CHECKER_H

#include "containers/compressed_tensors/check/groups.h"
#include "containers/compressed_tensors/stored_names.h"
#include "model/model.h"

typedef struct clqi_module {
    char *name;                       /* without ".weight" */
    const clqi_stored_tensor *weight; /* or weight_packed */
    bool is_quantized;
    const clqi_group *group; /* that loaders give it, if it is quantized */
} clqi_module;

typedef struct clqi_checker {
    clqi_stored_names names;
    const json_t *config; /* the quantization_config */
    clqi_groups groups;
    clqi_model model; /* a tensor for each stored weight, from the names alone, so that a faulty one has its place */
    clqi_module *modules; /* one for each of those */
    size_t module_count;
    clqi_findings *findings;
} clqi_checker;

static inline clqi_stored_part clqi_module_part(const clqi_checker *checker, const clqi_module *module,
                                                const char *part)
{
    return clqi_find_sibling(&checker->names, module->weight->name, part);
}

/* Matches `targets` and `ignore` against each loader's names, and gives each module its group. */
clq_status clqi_check_coverage(clqi_checker *checker, clq_error *error);

/* Whether a quantized module has the tensors that the group makes these loaders expect. */
void clqi_check_module_parts(const clqi_checker *checker, const clqi_module *module, const clqi_group *group,
                             unsigned loaders);

/* The number of inputs of a quantized module, as far as its headers show. */
uint64_t clqi_module_columns(const clqi_checker *checker, const clqi_module *module, const clqi_group *group);

void clqi_check_cache_parts(const clqi_checker *checker);

void clqi_check_embeddings(const clqi_checker *checker);

/* vLLM's fused layers, schemes and kernels. */
void clqi_check_for_vllm(const clqi_checker *checker);

clq_status clqi_check_whole_model(const clqi_checker *checker, clq_error *error);

/* The only rules that read more than headers. */
clq_status clqi_check_scales(const clqi_checker *checker, const clqi_notifier *notifier, clq_error *error);

#endif
