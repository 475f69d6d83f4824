/* Whether a path may be written: everything that protects the user's own files. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/model_folder.h"
#include "io/output.h"
#include "io/path.h"
#include "io/tensor_file.h"

/* Whether `target` is what `path` resolves to, or a folder above it. Inodes see through hard links and bind mounts. */
static bool holds(const struct stat *target, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    for (;;) {
        struct stat status;
        if (stat(real[0] ? real : "/", &status) == 0 && status.st_dev == target->st_dev &&
            status.st_ino == target->st_ino)
            return true;
        char *slash = strrchr(real, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
}

/* An input that is a link can be lost in two ways: with its target, or with the folder that holds the link. */
static bool holds_input(const struct stat *target, const char *input)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(clqi_path_name(input) - input), input);
    return holds(target, input) || holds(target, folder);
}

static clq_status check_inputs(const char *path, const clqi_output_options *options, clq_error *error)
{
    struct stat target;
    if (stat(path, &target) != 0)
        return CLQ_OK;
    for (size_t i = 0; i < options->input_count; i++)
        if (options->inputs[i] && holds_input(&target, options->inputs[i]))
            return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: the output would replace the input %s; choose another path",
                             path, options->inputs[i]);
    return CLQ_OK;
}

static clq_status check_folder_can_move(const char *path, const struct stat *target, clq_error *error)
{
    if (holds(target, "."))
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: the output would replace the current folder; name a new folder inside it", path);
    char above[PATH_MAX + 4];
    struct stat parent;
    snprintf(above, sizeof above, "%s/..", path);
    if (stat(above, &parent) == 0 && parent.st_dev != target->st_dev)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it is a mount point; name a new folder inside it", path);
    return CLQ_OK;
}

static clq_status already_exists(const char *path, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it already exists; use --force to replace it", path);
}

typedef struct inner_path {
    char text[PATH_MAX + 2 * NAME_MAX];
} inner_path;

static inner_path inside(const char *folder, const char *name)
{
    inner_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static clq_status is_own_shard(const char *path, bool *is_own, clq_error *error)
{
    clqi_tensor_file file;
    const clq_status status = clqi_tensor_file_open(path, NULL, &file, NULL);
    *is_own = clqi_tensor_table_metadata(&file.table, "clquant.version");
    clqi_tensor_file_close(&file);
    return status == CLQ_OUT_OF_MEMORY ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static clq_status is_one_output(const char *folder, const char *suffix, bool *is_output, clq_error *error)
{
    const bool is_model = strcmp(suffix, ".safetensors") == 0;
    clqi_listing listing;
    clq_status status = clqi_folder_list(folder, &listing, error);
    bool has_one = false;
    bool all_fit = true;
    for (size_t i = 0; i < listing.count && all_fit && status == CLQ_OK; i++) {
        const char *name = listing.names[i];
        if (is_model && clqi_is_companion_weights(name))
            continue;
        has_one |= clqi_path_has_suffix(name, suffix);
        if (!is_model)
            all_fit = clqi_path_has_suffix(name, strrchr(suffix, '.'));
        else if (clqi_path_has_suffix(name, suffix))
            status = is_own_shard(inside(folder, name).text, &all_fit, error);
    }
    clqi_listing_free(&listing);
    *is_output = has_one && all_fit;
    return status;
}

/* Whether the folder is an earlier output, or holds nothing but earlier outputs. */
static clq_status is_earlier_output(const char *folder, const clqi_listing *listing, const char *suffix,
                                    bool *is_output, clq_error *error)
{
    CLQI_TRY(is_one_output(folder, suffix, is_output, error));
    if (*is_output)
        return CLQ_OK;
    *is_output = true;
    for (size_t i = 0; i < listing->count && *is_output; i++) {
        const inner_path inner = inside(folder, listing->names[i]);
        *is_output = false;
        CLQI_TRY(clqi_path_is_folder(inner.text) ? is_one_output(inner.text, suffix, is_output, error) : CLQ_OK);
    }
    return CLQ_OK;
}

static clq_status check_folder_contents(const char *path, const clqi_output_options *options, clq_error *error)
{
    const char *suffix = options->replaces_folder_with;
    clqi_listing listing;
    CLQI_TRY(clqi_folder_list(path, &listing, error));
    const bool is_empty = listing.count == 0;
    bool is_output = true;
    const clq_status status = suffix ? is_earlier_output(path, &listing, suffix, &is_output, error) : CLQ_OK;
    clqi_listing_free(&listing);
    if (is_empty || status != CLQ_OK)
        return status;
    if (!is_output)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: it already exists, and is not an earlier output of this command, so even --force leaves "
                         "it; remove it or choose another path",
                         path);
    return options->force ? CLQ_OK : already_exists(path, error);
}

static clq_status check_target(const char *path, bool is_folder, const clqi_output_options *options, clq_error *error)
{
    struct stat target;
    if (lstat(path, &target) != 0)
        return errno == ENOENT ? CLQ_OK : CLQI_FAIL_ERRNO(error, path, "create");
    CLQI_TRY(check_inputs(path, options, error));
    if (S_ISLNK(target.st_mode))
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: it already exists as a symbolic link; remove it, or name the place it points to", path);
    if (is_folder ? !S_ISDIR(target.st_mode) : !S_ISREG(target.st_mode))
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it already exists, and is not a %s as the output is", path,
                         is_folder ? "folder" : "file");
    if (!is_folder)
        return options->force ? CLQ_OK : already_exists(path, error);
    CLQI_TRY(check_folder_can_move(path, &target, error));
    return check_folder_contents(path, options, error);
}

static clq_status check_loose_files(const char *path, const clqi_output_options *options, clq_error *error)
{
    for (size_t i = 0; i < options->loose_file_count; i++) {
        inner_path file;
        snprintf(file.text, sizeof file.text, "%.*s%s", (int)(clqi_path_name(path) - path), path,
                 options->loose_files[i]);
        CLQI_TRY(check_target(file.text, false, options, error));
    }
    return CLQ_OK;
}

clq_status clqi_output_check(const char *path, bool is_folder, const clqi_output_options *options, clq_error *error)
{
    if (!path || !*path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "no output is given");
    char trimmed[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof trimmed)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the path is too long", path);
    if (options && options->loose_file_count)
        return check_loose_files(path, options, error);
    if (!is_folder && path[length - 1] == '/')
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output is a file, but this names a folder", path);
    /* A trailing slash would make lstat() follow a link. */
    while (length > 1 && path[length - 1] == '/')
        length--;
    snprintf(trimmed, sizeof trimmed, "%.*s", (int)length, path);
    CLQI_TRY(check_target(trimmed, is_folder, options ? options : &(clqi_output_options){0}, error));
    if (is_folder && clqi_is_tensor_file_name(trimmed))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output is a folder, but this names a file", path);
    const char *name = clqi_path_name(trimmed);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output's path must end with its own name", path);
    return CLQ_OK;
}
