#include "io/path.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file.h"

enum {
    OPEN_FOLDERS = 16,
};

char *clqi_path_join(const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    const size_t bytes = length + strlen(name) + 2;
    char *path = malloc(bytes);
    if (path)
        snprintf(path, bytes, "%s%s%s", folder, length == 0 || folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

const char *clqi_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool clqi_path_has_suffix(const char *path, const char *suffix)
{
    const size_t length = strlen(path);
    return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

bool clqi_path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool clqi_path_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool stays_inside(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < 0x20 || *at == 0x7F || *at == '\\')
            return false;
    for (const char *part = name;; part++) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

clq_status clqi_path_check_inside(const char *name, clq_error *error)
{
    if (!stays_inside(name))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "'%s' is not the name of a file inside the folder", name);
    return CLQ_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static clq_status read_names(DIR *folder, const char *path, clqi_listing *listing, clq_error *error)
{
    for (size_t capacity = 0;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? CLQI_FAIL_ERRNO(error, path, "list") : CLQ_OK;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (listing->count >= capacity) {
            capacity = 2 * listing->count + 16;
            char **grown = realloc(listing->names, capacity * sizeof *grown);
            if (!grown)
                return CLQI_OUT_OF_MEMORY(error);
            listing->names = grown;
        }
        listing->names[listing->count] = strdup(entry->d_name);
        if (!listing->names[listing->count])
            return CLQI_OUT_OF_MEMORY(error);
        listing->count++;
    }
}

clq_status clqi_folder_list(const char *path, clqi_listing *listing, clq_error *error)
{
    *listing = (clqi_listing){0};
    DIR *folder = opendir(path);
    if (!folder)
        return CLQI_FAIL_ERRNO(error, path, "list");
    const clq_status status = read_names(folder, path, listing, error);
    closedir(folder);
    if (status != CLQ_OK)
        clqi_listing_free(listing);
    else if (listing->count > 1)
        qsort(listing->names, listing->count, sizeof *listing->names, compare_names);
    return status;
}

void clqi_listing_free(clqi_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (clqi_listing){0};
}

clq_status clqi_folder_make(const char *path, clq_error *error)
{
    char *prefix = strdup(path);
    if (!prefix)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = CLQ_OK;
    for (size_t end = 0; path[end] && status == CLQ_OK;) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        prefix[end] = '\0';
        if (mkdir(prefix, 0777) != 0) {
            const int cause = errno == EEXIST ? ENOTDIR : errno;
            if (!clqi_path_is_folder(prefix)) {
                errno = cause;
                status = CLQI_FAIL_ERRNO(error, prefix, "create the folder");
            }
        }
        prefix[end] = path[end];
    }
    free(prefix);
    return status;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

clq_status clqi_path_remove(const char *path, clq_error *error)
{
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 && errno != ENOENT)
        return CLQI_FAIL_ERRNO(error, path, "remove");
    return CLQ_OK;
}

/* Resolves the longest start of the path that exists. Every part of the result ends with a slash. */
static void resolve(const char *path, char resolved[2 * PATH_MAX])
{
    char start[PATH_MAX];
    size_t length = strnlen(path, PATH_MAX - 1);
    for (;; length--) {
        snprintf(start, sizeof start, "%.*s", (int)length, path);
        if ((!length || !path[length] || path[length - 1] == '/') && realpath(length ? start : ".", resolved))
            break;
        resolved[0] = '\0';
        if (!length)
            break;
    }
    char *end = resolved + strlen(resolved), *rest = NULL;
    if (end == resolved || end[-1] != '/')
        end = stpcpy(end, "/");
    snprintf(start, PATH_MAX - 2, "%s", path + length);
    for (const char *part = strtok_r(start, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, part), "/");
    }
}

bool clqi_path_is_within(const char *path, const char *outer)
{
    char resolved[2][2 * PATH_MAX];
    resolve(path, resolved[0]);
    resolve(outer, resolved[1]);
    return strncmp(resolved[0], resolved[1], strlen(resolved[1])) == 0;
}
