/* Whether a path may be written: everything that protects the user's own files. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/output.h"
#include "io/path.h"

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

/* An input that is a link is lost both with what it points to and with the folder that it is in. */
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

static bool names_one_with(const clqi_listing *listing, const char *suffix)
{
    for (size_t i = 0; i < listing->count; i++)
        if (clqi_path_has_suffix(listing->names[i], suffix))
            return true;
    return false;
}

/* A folder of several outputs holds nothing else. */
static clq_status has_only_outputs(const char *path, const clqi_listing *listing, const char *suffix, bool *has_only,
                                   clq_error *error)
{
    *has_only = true;
    for (size_t i = 0; i < listing->count && *has_only; i++) {
        char inside[PATH_MAX + NAME_MAX + 2];
        clqi_listing inner = {0};
        snprintf(inside, sizeof inside, "%s/%s", path, listing->names[i]);
        CLQI_TRY(clqi_path_is_folder(inside) ? clqi_folder_list(inside, &inner, error) : CLQ_OK);
        *has_only = names_one_with(&inner, suffix);
        clqi_listing_free(&inner);
    }
    return CLQ_OK;
}

static clq_status check_folder_contents(const char *path, const clqi_output_options *options, clq_error *error)
{
    const char *suffix = options->replaces_folder_with;
    clqi_listing listing;
    CLQI_TRY(clqi_folder_list(path, &listing, error));
    const bool is_empty = listing.count == 0;
    bool is_like_an_output = !suffix || names_one_with(&listing, suffix);
    const clq_status status =
        is_like_an_output ? CLQ_OK : has_only_outputs(path, &listing, suffix, &is_like_an_output, error);
    clqi_listing_free(&listing);
    if (is_empty || status != CLQ_OK)
        return status;
    if (!is_like_an_output)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: it already exists, and has no %s file as an earlier output would, so even --force leaves "
                         "it; remove it or choose another path",
                         path, options->replaces_folder_with);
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

clq_status clqi_output_check(const char *path, bool is_folder, const clqi_output_options *options, clq_error *error)
{
    if (!path || !*path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "no output is given");
    char trimmed[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof trimmed)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the path is too long", path);
    if (!is_folder && path[length - 1] == '/')
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output is a file, but this names a folder", path);
    /* A trailing slash would make lstat() follow a link. */
    while (length > 1 && path[length - 1] == '/')
        length--;
    snprintf(trimmed, sizeof trimmed, "%.*s", (int)length, path);
    CLQI_TRY(check_target(trimmed, is_folder, options ? options : &(clqi_output_options){0}, error));
    const char *name = clqi_path_name(trimmed);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output's path must end with its own name", path);
    return CLQ_OK;
}
