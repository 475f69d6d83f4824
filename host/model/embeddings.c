#include "model/embeddings.h"

#include <string.h>

#include "model/names.h"

static const json_t *text_setting(const clqi_model *model, const char *key)
{
    const json_t *inner = json_object_get(json_object_get(model->folder.config, "text_config"), key);
    return inner ? inner : json_object_get(model->folder.config, key);
}

static bool has_row_for_each_token(const clqi_model *model, size_t index)
{
    const clqi_stored_tensor *tensor = &model->table.tensors[index];
    if (model->infos[index].role != CLQI_ROLE_EMBEDDING)
        return false;
    const size_t length = clqi_module_length(tensor->name);
    const char *dot = memrchr(tensor->name, '.', length), *last = dot ? dot + 1 : tensor->name;
    return !clqi_layer_number(tensor->name, length) && !strstr(tensor->name, "mtp.") &&
           clqi_is_listed("embed_tokens word_embeddings word_embedding tok_embeddings token_embedding embeddings "
                          "embed_in wte",
                          last, length - (size_t)(last - tensor->name)) &&
           (json_int_t)tensor->shape[0] >= json_integer_value(text_setting(model, "vocab_size"));
}

bool clqi_is_token_table(const clqi_model *model, size_t tensor)
{
    if (!has_row_for_each_token(model, tensor))
        return false;
    for (size_t i = 0; i < model->table.count; i++) {
        if (i != tensor && has_row_for_each_token(model, i))
            return false;
    }
    return true;
}

static const char *architecture_of(const clqi_model *model)
{
    const char *name = json_string_value(json_array_get(json_object_get(model->folder.config, "architectures"), 0));
    return name ? name : "";
}

bool clqi_model_is_encoder(const clqi_model *model)
{
    const char *architecture = architecture_of(model);
    return (clqi_name_ends_with(architecture, "Model") && !strstr(architecture, "Head")) ||
           clqi_name_ends_with(architecture, "Classification") ||
           clqi_name_ends_with(architecture, "ForQuestionAnswering");
}

/* A config that is silent may mean a tied head, since that was long the default. */
bool clqi_model_shares_token_table(const clqi_model *model)
{
    const json_t *config = model->folder.config;
    if (json_is_true(json_object_get(config, "is_encoder_decoder")))
        return true;
    if (model->has_untied_head || clqi_model_is_encoder(model))
        return false;
    return json_is_true(json_object_get(config, "tie_word_embeddings")) ||
           !json_is_false(text_setting(model, "tie_word_embeddings"));
}

bool clqi_is_untied_head(const clqi_model *model, size_t tensor)
{
    return model->has_untied_head && strcmp(model->table.tensors[tensor].name, CLQI_HEAD_NAME) == 0;
}

clq_status clqi_source_untie_head(clqi_source *source, clq_error *error)
{
    clqi_model *model = &source->model;
    const size_t table = clqi_model_find(model, CLQI_TIED_TABLE_NAME);
    /* Only in such a model is the head's name certain, and nothing else hangs on the config's setting. */
    if (table == CLQI_NO_TENSOR || !clqi_is_token_table(model, table) || !clqi_model_shares_token_table(model) ||
        !clqi_name_ends_with(architecture_of(model), "ForCausalLM") || !source->repeat ||
        json_is_true(json_object_get(model->folder.config, "is_encoder_decoder")))
        return CLQ_OK;
    if (clqi_model_find(model, CLQI_HEAD_NAME) == CLQI_NO_TENSOR) {
        CLQI_TRY(source->repeat(source, table, CLQI_HEAD_NAME, error));
        model->infos[model->table.count - 1].role = CLQI_ROLE_HEAD;
    }
    model->has_untied_head = true;
    return CLQ_OK;
}
