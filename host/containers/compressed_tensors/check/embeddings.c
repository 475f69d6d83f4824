/* What loaders ask of quantized token embeddings. vllm.c and transformers_faults.c have more. */
#include "model/embeddings.h"
#include "containers/compressed_tensors/check/checker.h"

void clqi_check_embeddings(const clqi_checker *checker)
{
    const clqi_model *model = &checker->model;
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_module *module = &checker->modules[i];
        if (!module->group || !clqi_is_token_table(model, i))
            continue;
        if (json_is_true(json_object_get(model->folder.config, "tie_word_embeddings")) &&
            clqi_model_shares_token_table(model))
            clqi_found(checker->findings, CLQI_ERROR_RULE("tied-embedding"), CLQI_IN_ALL, module->name,
                       "it is quantized, but the config ties the head to it, and loaders tie only floats");
        if ((model->family.traits & CLQI_SCALES_EMBEDDING) && module->group->packing == CLQI_PACKING_WORDS)
            clqi_found(checker->findings, CLQI_ERROR_RULE("packed-embedding"), CLQI_IN_TRANSFORMERS_4, module->name,
                       "the loader cannot set up the packed embeddings of a %s model; use another loader", model->type);
    }
}
