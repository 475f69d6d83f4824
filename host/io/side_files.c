/* The files of a model that are not its weights. */
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/model_folder.h"
#include "io/path.h"

enum {
    MAX_DEPTH = 4
}; /* also ends a cycle of links */

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *name, const char *const *globs)
{
    while (*globs && fnmatch(*globs, name, FNM_CASEFOLD) != 0)
        globs++;
    return *globs != NULL;
}

bool clqi_is_companion_weights(const char *name)
{
    return matches(name, ANY_OF("adapter_model.*", "spk_dict.pt"));
}

static bool holds_weights(const char *name)
{
    if (clqi_is_companion_weights(name))
        return false;
    return matches(name, ANY_OF("*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.ckpt.*", "*.h5", "*.msgpack",
                                "*.ot", "*.gguf", "*.ggml", "*.onnx", "*.onnx[._]data", "*.tflite", "*.pb", "*.nemo",
                                "*.mlmodel", "*.mlpackage", "*.engine", "*.keras", "*.pte", "*.llamafile", "*.pdparams",
                                "*.npz", "model.pkl", "*.index.json"));
}

/* Nobody misses the model in another form, or the state of its training. */
static bool is_known_duplicate(const char *name)
{
    return matches(name, ANY_OF("pytorch_model*", "tf_model*", "flax_model*", "rust_model*", "consolidated*", "*.onnx*",
                                "*.gguf", "*.index.json", "training_args*", "optimizer*", "scheduler*", "rng_state*",
                                "onnx", "openvino", "coreml", "original"));
}

/* sentence-transformers keeps the layers that follow the model in folders such as 2_Dense. */
static bool is_added_module(const char *name)
{
    const size_t digits = strspn(name, "0123456789");
    return digits > 0 && name[digits] == '_' && isupper((unsigned char)name[digits + 1]);
}

static bool is_written_anew(const clqi_model_folder *folder, const char *name)
{
    for (size_t i = 0; i < folder->shard_count; i++) {
        if (strcmp(name, folder->shards[i].name) == 0)
            return true;
    }
    return matches(name, ANY_OF("config.json", "quantize_config.json", "quant_config.json", "hf_quant_config.json",
                                "recipe.yaml"));
}

static void note_left_behind(const char *name, clqi_side_files *files)
{
    if (!is_known_duplicate(name))
        clqi_text_append(&files->left_behind, "%s%s", files->left_behind.length ? ", " : "", name);
}

static clq_status add_file(const char *path, const char *name, clqi_side_files *files, clq_error *error)
{
    CLQI_TRY(clqi_path_check_inside(name, error));
    clqi_file file = {0};
    CLQI_TRY(clqi_file_open(path, &file, error));
    files->bytes += file.size;
    clqi_file_close(&file);
    return json_array_append_new(files->names, json_string_nocheck(name)) ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

typedef struct walk {
    const clqi_model_folder *model;
    size_t root_length;
    int depth;
    bool takes_weights;
} walk;

/* A subfolder with weights is the model in another form, or an earlier output. */
static bool is_another_model(const clqi_listing *listing, walk at)
{
    for (size_t i = 0; at.depth > 0 && !at.takes_weights && i < listing->count; i++) {
        if (holds_weights(listing->names[i]))
            return true;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static clq_status list_folder(const char *folder, walk at, clqi_side_files *files, clq_error *error)
{
    clqi_listing listing = {0};
    CLQI_TRY(clqi_folder_list(folder, &listing, error));
    clq_status status = CLQ_OK;
    const size_t count = is_another_model(&listing, at) ? 0 : listing.count;
    if (count < listing.count && at.depth == 1)
        note_left_behind(clqi_path_name(folder), files);
    for (size_t i = 0; i < count && status == CLQ_OK; i++) {
        const char *name = listing.names[i];
        if (matches(name, ANY_OF(".*", "__pycache__", "lost+found")) || clqi_path_check_inside(name, NULL) != CLQ_OK ||
            (at.depth == 0 && is_written_anew(at.model, name)))
            continue;
        if (!at.takes_weights && holds_weights(name)) {
            note_left_behind(name, files);
            continue;
        }
        char *path = clqi_path_join(folder, name);
        const char *relative = path ? path + at.root_length + strspn(path + at.root_length, "/") : NULL;
        if (!path) {
            status = CLQI_OUT_OF_MEMORY(error);
        } else if (clqi_path_is_file(path)) {
            status = add_file(path, relative, files, error);
        } else if (access(path, F_OK) != 0) {
            clqi_text_append(&files->broken_links, "%s%s", files->broken_links.length ? ", " : "", relative);
        } else if (at.depth < MAX_DEPTH && clqi_path_is_folder(path)) {
            const walk below = {at.model, at.root_length, at.depth + 1, at.takes_weights || is_added_module(name)};
            status = list_folder(path, below, files, error);
        }
        free(path);
    }
    clqi_listing_free(&listing);
    return status;
}

clq_status clqi_side_files_list(const clqi_model_folder *folder, clqi_side_files *files, clq_error *error)
{
    *files = (clqi_side_files){.names = json_array(), .passes_over_shards = folder->passes_over_shards};
    if (!files->names)
        return CLQI_OUT_OF_MEMORY(error);
    if (!folder->path)
        return CLQ_OK;
    size_t root_length = strlen(folder->path);
    while (root_length > 0 && folder->path[root_length - 1] == '/')
        root_length--;
    return list_folder(folder->path, (walk){.model = folder, .root_length = root_length}, files, error);
}

void clqi_side_files_warn(const clqi_side_files *files, const clqi_notifier *notifier)
{
    if (files->passes_over_shards)
        clqi_warn(notifier, "the folder has model.safetensors and also an index of shards. Like transformers, clquant "
                            "reads only the single file; remove it to use the shards");
    if (files->left_behind.length)
        clqi_warn(notifier, "these look like other weights, and are neither read nor copied: %s",
                  files->left_behind.chars);
    if (files->broken_links.length)
        clqi_warn(notifier,
                  "the output will lack these files, because they are links to nothing: %s. Download the model again, "
                  "or copy it with 'cp -rL'",
                  files->broken_links.chars);
}

static clq_status copy_file(const char *from, const clqi_output *output, const char *name, clq_error *error)
{
    clqi_file source = {0}, target = {0};
    clq_status status = clqi_file_open(from, &source, error);
    if (status == CLQ_OK)
        status = clqi_output_add(output, name, &target, error);
    if (status == CLQ_OK)
        status = clqi_file_resize(&target, source.size, error);
    if (status == CLQ_OK)
        status = clqi_file_copy(&source, 0, &target, 0, source.size, error);
    clqi_file_close(&source);
    clqi_file_close(&target);
    return status;
}

clq_status clqi_side_files_copy(const clqi_model_folder *folder, const clqi_side_files *files,
                                const clqi_output *output, const char *subfolder, clq_error *error)
{
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < json_array_size(files->names) && status == CLQ_OK; i++) {
        const char *name = json_string_value(json_array_get(files->names, i));
        char *from = clqi_path_join(folder->path, name);
        char *to = subfolder ? clqi_path_join(subfolder, name) : strdup(name);
        status = from && to ? copy_file(from, output, to, error) : CLQI_OUT_OF_MEMORY(error);
        free(from);
        free(to);
    }
    return status;
}
