#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/size.h"
#include "io/path.h"

enum {
    LONGEST_WORK_NAME = 240, /* leaves room for ".partial" within a file system's 255 */
    LOCK_ATTEMPTS = 20,
    OPEN_FOLDERS = 16,
};

/* The path lives on the stack, so that cleaning up needs no memory. */
typedef struct work_path {
    char text[PATH_MAX + NAME_MAX + 32];
} work_path;

static work_path in_work(const clqi_output *output, const char *name)
{
    work_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", output->work, name);
    return path;
}

static work_path folder_of(const char *file)
{
    work_path path;
    const int length = (int)(clqi_path_name(file) - file);
    snprintf(path.text, sizeof path.text, "%.*s", length ? length : 1, length ? file : ".");
    return path;
}

static work_path beside(const char *file, const char *name)
{
    work_path path;
    snprintf(path.text, sizeof path.text, "%.*s%s", (int)(clqi_path_name(file) - file), file, name);
    return path;
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static size_t length_without_slashes(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

static work_path work_folder_of(const char *path)
{
    work_path trimmed, work;
    snprintf(trimmed.text, sizeof trimmed.text, "%.*s", (int)length_without_slashes(path), path);
    const char *name = clqi_path_name(trimmed.text);
    snprintf(work.text, sizeof work.text, "%.*s.%.*s.partial", (int)(name - trimmed.text), path, LONGEST_WORK_NAME,
             name);
    return work;
}

bool clqi_output_is_unfinished(const char *path)
{
    return exists(work_folder_of(path).text);
}

static clq_status name_paths(const char *path, clqi_output *output, clq_error *error)
{
    output->path = strndup(path, length_without_slashes(path));
    if (!output->path)
        return CLQI_OUT_OF_MEMORY(error);
    const work_path work = work_folder_of(path);
    output->work = strdup(work.text);
    output->staged = clqi_path_join(work.text, "new");
    return output->work && output->staged ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

/* Leaves output->lock closed if a finishing run removed the work folder or its lock meanwhile. */
static clq_status try_lock(clqi_output *output, clq_error *error)
{
    struct stat named;
    struct stat held;
    if (mkdir(output->work, 0777) != 0 && errno != EEXIST)
        return CLQI_FAIL_ERRNO(error, output->path, "create");
    if (lstat(output->work, &named) == 0 && !S_ISDIR(named.st_mode))
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it is in the way of the work folder; remove it", output->work);
    const work_path path = in_work(output, "lock");
    const clq_status status = clqi_file_open_writable(path.text, NULL, &output->lock, error);
    if (status != CLQ_OK)
        return status == CLQ_IO_ERROR && !exists(output->work) ? CLQ_OK : status;
    /* Any other failure means a file system without locks, which is no reason to refuse the job. */
    if (flock(output->lock.descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        clqi_file_close(&output->lock);
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: another run is writing it", output->path);
    }
    if (lstat(path.text, &named) != 0 || fstat(output->lock.descriptor, &held) != 0 || named.st_ino != held.st_ino)
        clqi_file_close(&output->lock);
    return CLQ_OK;
}

/* A replacement that stopped between its two renames left the only copy in the work folder. */
static clq_status restore_displaced(const clqi_output *output, clq_error *error)
{
    const work_path old = in_work(output, "old");
    if (exists(old.text) && exists(output->staged) && !exists(output->path) && rename(old.text, output->path) != 0)
        return CLQI_FAIL_ERRNO(error, old.text, "move back");
    return clqi_path_remove(old.text, error);
}

static clq_status empty_work(const clqi_output *output, clq_error *error)
{
    CLQI_TRY(restore_displaced(output, error));
    /* This goes first and in one step, so that no journal is ever left describing a half-removed output. */
    const work_path discarded = in_work(output, "discarded");
    CLQI_TRY(clqi_path_remove(discarded.text, error));
    if (rename(output->staged, discarded.text) != 0)
        CLQI_TRY(clqi_path_remove(output->staged, error));
    CLQI_TRY(clqi_path_remove(discarded.text, error));
    clqi_listing listing;
    clq_status status = clqi_folder_list(output->work, &listing, error);
    for (size_t i = 0; i < listing.count && status == CLQ_OK; i++)
        if (strcmp(listing.names[i], "lock") != 0)
            status = clqi_path_remove(in_work(output, listing.names[i]).text, error);
    clqi_listing_free(&listing);
    return status;
}

static bool can_resume(const clqi_output *output)
{
    struct stat staged;
    return lstat(output->staged, &staged) == 0 &&
           (output->is_folder ? S_ISDIR(staged.st_mode) : S_ISREG(staged.st_mode));
}

static clq_status make_staged(clqi_output *output, clq_error *error)
{
    clqi_file_close(&output->file);
    return output->is_folder ? clqi_folder_make(output->staged, error)
                             : clqi_file_open_writable(output->staged, output->path, &output->file, error);
}

static clq_status open_output(const char *path, bool is_folder, const clqi_output_options *options, clqi_output *output,
                              clq_error *error)
{
    *output = (clqi_output){.is_folder = is_folder, .force = options && options->force};
    output->is_loose = options && options->loose_file_count;
    CLQI_TRY(clqi_output_check(path, is_folder, options, error));
    CLQI_TRY(name_paths(path, output, error));
    CLQI_TRY(clqi_folder_make(folder_of(output->path).text, error));
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && !output->lock.path; attempt++)
        CLQI_TRY(try_lock(output, error));
    if (!output->lock.path)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: other runs are writing it", output->path);
    output->keep_work = options && options->resume && can_resume(output);
    if (options && options->resume && !output->keep_work && !output->force && exists(output->staged)) {
        output->keep_work = true;
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: an earlier run is unfinished (in %s), but it wrote other files. Repeat that run to "
                         "finish it, or use --force to start again",
                         output->path, output->work);
    }
    CLQI_TRY(output->keep_work ? restore_displaced(output, error) : empty_work(output, error));
    /* Another run may have finished while this one took the lock. */
    CLQI_TRY(clqi_output_check(path, is_folder, options, error));
    CLQI_TRY(make_staged(output, error));
    output->keep_work = false;
    return CLQ_OK;
}

clq_status clqi_output_open_file(const char *path, const clqi_output_options *options, clqi_output *output,
                                 clq_error *error)
{
    return open_output(path, false, options, output, error);
}

clq_status clqi_output_open_folder(const char *path, const clqi_output_options *options, clqi_output *output,
                                   clq_error *error)
{
    return open_output(path, true, options, output, error);
}

clq_status clqi_output_add(const clqi_output *output, const char *name, clqi_file *file, clq_error *error)
{
    *file = (clqi_file){0};
    CLQI_TRY(clqi_path_check_inside(name, error));
    char *staged = clqi_path_join(output->staged, name);
    char *shown = output->is_loose ? strdup(beside(output->path, name).text) : clqi_path_join(output->path, name);
    clq_status status = staged && shown ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK && strchr(name, '/'))
        status = clqi_folder_make(folder_of(staged).text, error);
    if (status == CLQ_OK)
        status = clqi_file_open_writable(staged, shown, file, error);
    free(staged);
    free(shown);
    return status;
}

clq_status clqi_output_add_bytes(const clqi_output *output, const char *name, const void *source, uint64_t bytes,
                                 clq_error *error)
{
    clqi_file file;
    clq_status status = clqi_output_add(output, name, &file, error);
    if (status == CLQ_OK)
        status = clqi_file_write(&file, 0, source, bytes, error);
    if (status == CLQ_OK && file.size > bytes)
        status = clqi_file_resize(&file, bytes, error);
    clqi_file_close(&file);
    return status;
}

clq_status clqi_output_restart(clqi_output *output, clq_error *error)
{
    CLQI_TRY(empty_work(output, error));
    return make_staged(output, error);
}

clq_status clqi_output_check_space(const clqi_output *output, uint64_t bytes, clq_error *error)
{
    struct statvfs disk;
    /* Some network file systems report no size at all. */
    if (statvfs(output->work, &disk) != 0 || disk.f_blocks == 0)
        return CLQ_OK;
    const uint64_t available = clqi_multiply(disk.f_bavail, disk.f_frsize);
    if (bytes > available)
        return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: not enough space: it needs %.1f MiB, and %.1f MiB are free",
                         output->path, (double)bytes / (1 << 20), (double)available / (1 << 20));
    return CLQ_OK;
}

static int sync_path(const char *path)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    /* Some file systems cannot sync a folder. */
    const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
    close(descriptor);
    errno = cause;
    return cause ? -1 : 0;
}

static int sync_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)place;
    return kind == FTW_SL ? 0 : sync_path(path);
}

static int move_file(const char *staged, const char *path, bool force)
{
    if (force)
        return rename(staged, path);
    if (renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    /* Not every file system has that flag. */
    if (!exists(path))
        return rename(staged, path);
    errno = EEXIST;
    return -1;
}

/* The files leave the staged folder together, so that no resumed run can take a moved one for unwritten zeros. Old ones
 * go first, so that no model is ever part old and part new. */
static int move_loose_files(const clqi_output *output, const clqi_listing *files)
{
    const work_path moving = in_work(output, "moving/");
    if (rename(output->staged, moving.text) != 0)
        return -1;
    for (size_t i = 0; i < files->count && output->force; i++)
        unlink(beside(output->path, files->names[i]).text);
    size_t left = files->count;
    while (left && move_file(beside(moving.text, files->names[left - 1]).text,
                             beside(output->path, files->names[left - 1]).text, output->force) == 0)
        left--;
    const int cause = errno;
    /* After a failure the finished work goes back, but only if all of it can. */
    bool is_whole = left > 0;
    for (size_t i = left; left && i < files->count; i++)
        is_whole &= rename(beside(output->path, files->names[i]).text, beside(moving.text, files->names[i]).text) == 0;
    if (is_whole)
        (void)rename(moving.text, output->staged);
    errno = cause;
    return left ? -1 : 0;
}

/* This takes two renames. After an exchange, a resumed run would take the old folder for its own work. */
static int move_folder(const clqi_output *output)
{
    if (output->force && exists(output->path) && rename(output->path, in_work(output, "old").text) != 0)
        return -1;
    return rename(output->staged, output->path);
}

clq_status clqi_output_commit(clqi_output *output, clq_error *error)
{
    if (!output->is_folder)
        CLQI_TRY(clqi_file_sync(&output->file, error));
    else if (nftw(output->staged, sync_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0)
        return CLQI_FAIL_ERRNO(error, output->path, "write");
    clqi_listing files = {0};
    if (output->is_loose)
        CLQI_TRY(clqi_folder_list(output->staged, &files, error));
    const int result = output->is_loose    ? move_loose_files(output, &files)
                       : output->is_folder ? move_folder(output)
                                           : move_file(output->staged, output->path, output->force);
    const int cause = errno;
    clqi_listing_free(&files);
    errno = cause;
    if (result != 0) {
        if (errno == EEXIST || errno == ENOTEMPTY)
            return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: something else created it meanwhile", output->path);
        return CLQI_FAIL_ERRNO(error, output->path, "create");
    }
    output->keep_work = false;
    /* The output is whole and in place by now, so a failure here is not the job's. */
    sync_path(folder_of(output->path).text);
    return CLQ_OK;
}

void clqi_output_close(clqi_output *output)
{
    clqi_file_close(&output->file);
    if (output->lock.path && output->keep_work) {
        restore_displaced(output, NULL);
    } else if (output->lock.path) {
        empty_work(output, NULL);
        unlink(in_work(output, "lock").text);
        /* NFS keeps an open file under another name, so close it before removing its folder. */
        clqi_file_close(&output->lock);
        rmdir(output->work);
    }
    clqi_file_close(&output->lock);
    free(output->path);
    free(output->work);
    free(output->staged);
    *output = (clqi_output){0};
}

clq_status clqi_output_save(const char *path, const clqi_output_options *options, const void *source, uint64_t bytes,
                            clq_error *error)
{
    clqi_output output;
    clq_status status = clqi_output_open_file(path, options, &output, error);
    if (status == CLQ_OK)
        status = clqi_file_write(&output.file, 0, source, bytes, error);
    if (status == CLQ_OK)
        status = clqi_output_commit(&output, error);
    clqi_output_close(&output);
    return status;
}
