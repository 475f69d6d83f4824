/* Finding a model's matrices in an importance matrix, which knows them by their GGUF names. */
#ifndef CLQI_CONTAINERS_GGUF_IMPORTANCES_H
#define CLQI_CONTAINERS_GGUF_IMPORTANCES_H

#include "containers/gguf/source.h"
#include "io/imatrix.h"
#include "model/plan.h"

/* Where a matrix's importances belong. The name is empty if it has no GGUF name. */
typedef struct clqi_imatrix_address {
    clqi_text name;
    uint64_t expert;
    uint64_t experts; /* 0 for an expert among an unknown number */
} clqi_imatrix_address;

/* `gguf_source` is the source of `model` in a job that writes GGUF, and otherwise NULL. */
clqi_imatrix_address clqi_imatrix_address_of(const clqi_model *model, const clqi_gguf_source *gguf_source,
                                             size_t tensor);

/* Gives each quantized tensor of the plans its importances, which stay in `imatrix`. A file that cannot be for this
 * model is refused. Gaps and zeros are dealt with, and warned of. */
clq_status clqi_imatrix_assign(const clqi_imatrix *imatrix, const char *path, const clqi_gguf_source *gguf_source,
                               clqi_plan *plans, size_t plan_count, const clqi_notifier *notifier, clq_error *error);

#endif
