/* An importance matrix cannot compare two matrices, since it does not know what becomes of their outputs. But measured
 * sensitivities are nearly in proportion to a matrix's number of weights, with a factor for its kind. */
#include "jobs/budget/typical.h"

#include <string.h>

#include "base/size.h"
#include "containers/gguf/importances.h"
#include "containers/gguf/mixes.h"
#include "model/embeddings.h"

/* By GGUF's names, of which the first that is found counts. Only a share of the tokens reaches each expert. */
static const struct {
    const char *part;
    double factor;
} kinds[] = {{"_exps.", 0.3},  {"attn_v.", 3},        {"attn_k.", 1.5},
             {"attn_q.", 0.5}, {"attn_output.", 0.7}, {"ffn_down", 1.5}};

static const double head_factor = 5, first_layer_factor = 2.5;

static double factor_of(const clqi_checkpoint_job *draft, size_t tensor)
{
    const clqi_model *model = &draft->source->model;
    const clqi_gguf_source *source = (const clqi_gguf_source *)draft->source;
    const clqi_text name = clqi_imatrix_address_of(model, draft->writes_gguf ? source : NULL, tensor).name;
    if (draft->writes_gguf ? clqi_gguf_is_head(&source->gguf, name.chars)
                           : strcmp(model->table.tensors[tensor].name, CLQI_HEAD_NAME) == 0)
        return head_factor;
    const double depth_factor = strncmp(name.chars, "blk.0.ffn", strlen("blk.0.ffn")) == 0 ? first_layer_factor : 1;
    for (size_t i = 0; i < CLQI_COUNT(kinds); i++) {
        if (strstr(name.chars, kinds[i].part))
            return kinds[i].factor * depth_factor;
    }
    return depth_factor;
}

double clqi_typical_share(const clqi_checkpoint_job *draft, size_t tensor)
{
    return factor_of(draft, tensor) * (double)draft->source->model.table.tensors[tensor].count;
}
