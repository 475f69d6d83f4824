#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"

enum {
    LARGEST_TRANSFER = 1 << 30,
    COPY_BYTES = 1 << 20,
};

void clqi_error_set_errno(clq_error *error, const char *path, const char *action)
{
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    clqi_error_set(error, CLQ_IO_ERROR, "%s: cannot %s: %s", path, action, cause);
}

static clq_status adopt(int descriptor, const char *path, clqi_file *file, clq_error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return CLQI_FAIL_ERRNO(error, path, "open");
    if (!S_ISREG(status.st_mode))
        return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: it is %s, not a file", path,
                         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    *file = (clqi_file){
        .path = strdup(path),
        .descriptor = descriptor,
        .size = (uint64_t)status.st_size,
        .modified_ns = (int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec),
    };
    return file->path ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status open_as(const char *path, const char *shown_as, int flags, clqi_file *file, clq_error *error)
{
    *file = (clqi_file){0};
    /* Without O_NONBLOCK, opening a pipe by mistake would wait for its other end. */
    const int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0)
        return CLQI_FAIL_ERRNO(error, shown_as, flags & O_CREAT ? "create" : "open");
    const clq_status status = adopt(descriptor, shown_as, file, error);
    if (status != CLQ_OK)
        close(descriptor);
    return status;
}

clq_status clqi_file_open(const char *path, clqi_file *file, clq_error *error)
{
    return open_as(path, path, O_RDONLY, file, error);
}

clq_status clqi_file_open_writable(const char *path, const char *shown_as, clqi_file *file, clq_error *error)
{
    return open_as(path, shown_as ? shown_as : path, O_RDWR | O_CREAT | O_NOFOLLOW, file, error);
}

clq_status clqi_file_read(const clqi_file *file, uint64_t offset, void *target, uint64_t bytes, clq_error *error)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t moved = pread(file->descriptor, (char *)target + done, clqi_min(bytes - done, LARGEST_TRANSFER),
                                    (off_t)(offset + done));
        if (moved == 0)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it is truncated: it ends before byte %" PRIu64, file->path,
                             offset + bytes);
        if (moved < 0 && errno != EINTR)
            return CLQI_FAIL_ERRNO(error, file->path, "read");
        done += moved > 0 ? (uint64_t)moved : 0;
    }
    return CLQ_OK;
}

clq_status clqi_file_write(const clqi_file *file, uint64_t offset, const void *source, uint64_t bytes, clq_error *error)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t moved = pwrite(file->descriptor, (const char *)source + done,
                                     clqi_min(bytes - done, LARGEST_TRANSFER), (off_t)(offset + done));
        if (moved == 0)
            errno = ENOSPC;
        if (moved <= 0 && errno != EINTR)
            return CLQI_FAIL_ERRNO(error, file->path, "write");
        done += moved > 0 ? (uint64_t)moved : 0;
    }
    return CLQ_OK;
}

clq_status clqi_file_copy(const clqi_file *source, uint64_t source_offset, const clqi_file *target,
                          uint64_t target_offset, uint64_t bytes, clq_error *error)
{
    void *buffer = malloc(COPY_BYTES);
    clq_status status = buffer ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (uint64_t done = 0; done < bytes && status == CLQ_OK; done += COPY_BYTES) {
        const uint64_t piece = clqi_min(bytes - done, COPY_BYTES);
        status = clqi_file_read(source, source_offset + done, buffer, piece, error);
        if (status == CLQ_OK)
            status = clqi_file_write(target, target_offset + done, buffer, piece, error);
    }
    free(buffer);
    return status;
}

clq_status clqi_file_resize(const clqi_file *file, uint64_t bytes, clq_error *error)
{
    return ftruncate(file->descriptor, (off_t)bytes) == 0 ? CLQ_OK : CLQI_FAIL_ERRNO(error, file->path, "write");
}

clq_status clqi_file_sync(const clqi_file *file, clq_error *error)
{
    return fsync(file->descriptor) == 0 ? CLQ_OK : CLQI_FAIL_ERRNO(error, file->path, "write");
}

void clqi_file_start_sync(const clqi_file *file, uint64_t offset, uint64_t bytes)
{
    if (bytes > 0)
        sync_file_range(file->descriptor, (off_t)offset, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
}

clq_status clqi_file_map(clqi_file *file, clq_error *error)
{
    if (file->mapping || file->size == 0)
        return CLQ_OK;
    const void *mapping = mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (mapping == MAP_FAILED)
        return CLQI_FAIL_ERRNO(error, file->path, "map");
    file->mapping = mapping;
    return CLQ_OK;
}

void clqi_file_release(const clqi_file *file, uint64_t offset, uint64_t bytes)
{
    const uint64_t into_page = offset % (uint64_t)sysconf(_SC_PAGESIZE);
    if (file->mapping && offset < file->size)
        madvise((char *)file->mapping + offset - into_page, clqi_min(bytes, file->size - offset) + into_page,
                MADV_DONTNEED);
}

void clqi_file_close(clqi_file *file)
{
    if (!file->path)
        return;
    if (file->mapping)
        munmap((void *)file->mapping, file->size);
    close(file->descriptor);
    free(file->path);
    *file = (clqi_file){0};
}

static clq_status load_open_file(const clqi_file *file, uint64_t limit, char **contents, clq_error *error)
{
    if (file->size > limit)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has %" PRIu64 " bytes; the limit is %" PRIu64, file->path,
                         file->size, limit);
    char *buffer = malloc(file->size + 1);
    if (!buffer)
        return CLQI_OUT_OF_MEMORY(error);
    buffer[file->size] = '\0';
    const clq_status status = clqi_file_read(file, 0, buffer, file->size, error);
    if (status == CLQ_OK)
        *contents = buffer;
    else
        free(buffer);
    return status;
}

clq_status clqi_file_load(const char *path, uint64_t limit, char **contents, size_t *bytes, clq_error *error)
{
    *contents = NULL;
    clqi_file file;
    CLQI_TRY(clqi_file_open(path, &file, error));
    if (bytes)
        *bytes = file.size;
    const clq_status status = load_open_file(&file, limit, contents, error);
    clqi_file_close(&file);
    return status;
}
