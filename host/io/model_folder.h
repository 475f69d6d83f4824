/* A model as Hugging Face lays it out: safetensors shards, an index, config.json and side files. */
#ifndef CLQI_IO_MODEL_FOLDER_H
#define CLQI_IO_MODEL_FOLDER_H

#include "base/notify.h"
#include "base/text.h"
#include "io/output.h"
#include "io/tensor_table.h"

/* A shard is not kept open, since a model can have more shards than a process may have files. */
typedef struct clqi_shard {
    char *path;
    const char *name; /* within the folder; the end of `path` */
    uint64_t size;
    int64_t modified_ns;
    clqi_tensor_table table;
    bool holds_draft; /* it is not in the index, and its name says multi-token prediction */
} clqi_shard;

typedef struct clqi_model_folder {
    char *path;       /* NULL for a file that stands alone */
    char *index_name; /* NULL without an index */
    json_t *index;
    json_t *config; /* NULL if there is none */
    clqi_shard *shards;
    size_t shard_count;
    bool passes_over_shards; /* that an index names, for a model.safetensors beside them */
} clqi_model_folder;

/* `model` is a folder, a file, or a name in the hub cache. This reads and checks every header.
 * Call clqi_model_folder_close() even if it fails. */
clq_status clqi_model_folder_open(const char *model, clqi_model_folder *folder, clq_error *error);
void clqi_model_folder_close(clqi_model_folder *folder);

/* Fails if the file is no longer the one whose header was read. */
clq_status clqi_shard_open(const clqi_shard *shard, clqi_file *file, clq_error *error);

/* Finds the snapshot folder of ORG/NAME or ORG/NAME@REVISION. Release `path` with free(). */
clq_status clqi_hub_cache_find(const char *name, char **path, clq_error *error);
clqi_text clqi_hub_download_command(const char *name);

/* What a converted model takes along: tokenizer, templates, licence, code. */
typedef struct clqi_side_files {
    json_t *names; /* relative to the folder */
    uint64_t bytes;
    clqi_text left_behind; /* weights that are not known to be the model in another form */
    clqi_text broken_links;
    bool passes_over_shards;
} clqi_side_files;

/* Weights that loaders ask for beside the model's own, such as an adapter. They are copied as they are. */
bool clqi_is_companion_weights(const char *name);

clq_status clqi_side_files_list(const clqi_model_folder *folder, clqi_side_files *files, clq_error *error);

/* Warns of the files that a user might expect in the output and will not find there. */
void clqi_side_files_warn(const clqi_side_files *files, const clqi_notifier *notifier);

/* `subfolder` of the output may be NULL. */
clq_status clqi_side_files_copy(const clqi_model_folder *folder, const clqi_side_files *files,
                                const clqi_output *output, const char *subfolder, clq_error *error);

#endif
