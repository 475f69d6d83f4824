/* A model as a list of logical tensors, however they are stored. A matrix is [outputs, inputs] under its Hugging Face
 * name. A quantized layer is one float tensor NAME.weight, and stacked experts are a matrix each. */
#ifndef CLQI_MODEL_MODEL_H
#define CLQI_MODEL_MODEL_H

#include "clquant/quantize.h"
#include "io/model_folder.h"
#include "model/family.h"

#define CLQI_NO_TENSOR SIZE_MAX

typedef struct clqi_tensor_info {
    /* The source fills these. */
    const char *path;        /* of the file that holds it */
    const char *stored_name; /* in that file */
    size_t shard;
    uint64_t stored_bytes;
    clq_quantize_options format; /* the scheme is NULL unless it is stored quantized */
    clq_dtype dtype;             /* that its values are read as; CLQ_DTYPE_DEFAULT if they are not floats */
    bool is_verbatim;            /* its stored bytes are its elements in order, so they can be copied */
    uint64_t row_step;           /* if not 0, reads are whole rows and start at a multiple of this */

    /* clqi_model_assign_roles() fills these. */
    clqi_role role;
    size_t whole_length; /* of the name of the tower or expert stack that it is in; or 0 */
    size_t first_peer;   /* peers must share a format: a fused set, or all experts of a layer */
    size_t first_fused;  /* a fused set also shares its global and input scales */
    size_t next_fused;
} clqi_tensor_info;

typedef struct clqi_model {
    clqi_model_folder folder; /* empty for a tensor file */
    const char *path;         /* for messages */
    clqi_tensor_table table;  /* a quantized tensor has the dtype that it stands for */
    clqi_tensor_info *infos;  /* one for each of the table's tensors */
    clq_dtype dtype;          /* the config's float type, or else the commonest */
    const char *type;         /* the config's model_type, or "" */
    clqi_family family;
    const char *dropped_scale; /* the first of a quantized model's scales that no weight holds, and no output gets */
    size_t dropped_scale_count;
    bool has_untied_head; /* although the config ties it, or may; see model/embeddings.h */
    bool is_nameless;     /* its one tensor has no name of its own, as in a .npy file */
    bool is_headerless;   /* nor a shape or a dtype */
} clqi_model;

/* The tensor starts with no peers. */
clq_status clqi_model_add(clqi_model *model, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                          const uint64_t *shape, const clqi_tensor_info *info, clq_error *error);
void clqi_model_free(clqi_model *model);

/* CLQI_NO_TENSOR if there is none. */
size_t clqi_model_find(const clqi_model *model, const char *name);

bool clqi_model_is_quantized(const clqi_model *model);

/* Whether the tensor is an expert's matrix out of a stack, and goes back into it unless it is quantized. */
bool clqi_model_restacks(const clqi_model *model, size_t tensor);

/* Finds each tensor's role and fused set from its name and the family table. */
clq_status clqi_model_assign_roles(clqi_model *model, clq_error *error);

/* The second half of that. */
clq_status clqi_model_link_peers(clqi_model *model, clq_error *error);

/* Fails with "PATH: there is no tensor 'NAME'", listing some that there are. */
clq_status clqi_no_such_tensor(const clqi_tensor_table *table, const char *name, const char *path, clq_error *error);

#endif
