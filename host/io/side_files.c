/* The files of a model that are not its weights. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "io/model_folder.h"
#include "io/path.h"

enum {
    MAX_DEPTH = 4
}; /* also ends a cycle of links */

static bool holds_weights(const char *name)
{
    static const char *const suffixes[] = {
        ".safetensors", ".bin",       ".pt",     ".pth",       ".ckpt",      ".h5",        ".msgpack",    ".ot",
        ".gguf",        ".ggml",      ".onnx",   ".onnx_data", ".onnx.data", ".tflite",    ".pb",         ".nemo",
        ".mlmodel",     ".mlpackage", ".engine", ".keras",     ".pte",       ".llamafile", ".index.json",
    };
    for (size_t i = 0; i < CLQI_COUNT(suffixes); i++) {
        if (clqi_path_has_suffix(name, suffixes[i]))
            return true;
    }
    return false;
}

/* sentence-transformers keeps the layers that follow the model in folders such as 2_Dense. */
static bool is_added_module(const char *name)
{
    const size_t digits = strspn(name, "0123456789");
    return digits > 0 && name[digits] == '_' && isupper((unsigned char)name[digits + 1]);
}

static bool is_written_anew(const char *name)
{
    static const char *const names[] = {"config.json", "quantize_config.json", "hf_quant_config.json", "recipe.yaml"};
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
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
    for (size_t i = 0; i < count && status == CLQ_OK; i++) {
        const char *name = listing.names[i];
        if (name[0] == '.' || strcmp(name, "__pycache__") == 0 || strcmp(name, "lost+found") == 0 ||
            clqi_path_check_inside(name, NULL) != CLQ_OK || (!at.takes_weights && holds_weights(name)) ||
            (at.depth == 0 && is_written_anew(name)))
            continue;
        char *path = clqi_path_join(folder, name);
        if (!path) {
            status = CLQI_OUT_OF_MEMORY(error);
        } else if (clqi_path_is_file(path)) {
            const char *relative = path + at.root_length;
            status = add_file(path, relative + strspn(relative, "/"), files, error);
        } else if (at.depth < MAX_DEPTH && clqi_path_is_folder(path)) {
            const walk below = {at.root_length, at.depth + 1, at.takes_weights || is_added_module(name)};
            status = list_folder(path, below, files, error);
        }
        free(path);
    }
    clqi_listing_free(&listing);
    return status;
}

clq_status clqi_side_files_list(const clqi_model_folder *folder, clqi_side_files *files, clq_error *error)
{
    *files = (clqi_side_files){.names = json_array()};
    if (!files->names)
        return CLQI_OUT_OF_MEMORY(error);
    if (!folder->path)
        return CLQ_OK;
    size_t root_length = strlen(folder->path);
    while (root_length > 0 && folder->path[root_length - 1] == '/')
        root_length--;
    return list_folder(folder->path, (walk){.root_length = root_length}, files, error);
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
