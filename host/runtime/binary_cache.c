#include "runtime/binary_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/cache_folder.h"
#include "base/hash.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
};

#define TEMPORARY_SUFFIX ".XXXXXX"

/* Machines may share a home folder, and virtual ones give one name to processors with different instructions. */
static uint64_t hash_processor(uint64_t hash)
{
#ifdef __x86_64__
    unsigned features[7] = {0}, unused;
    __get_cpuid(1, &features[0], &unused, &features[1], &features[2]);
    __get_cpuid_count(7, 0, &unused, &features[3], &features[4], &features[5]);
    __get_cpuid_count(7, 1, &features[6], &unused, &unused, &unused);
    hash = clqi_hash_bytes(hash, features, sizeof features);
#endif
    return hash;
}

/* These variables steer Intel's compiler. */
static uint64_t hash_settings(uint64_t hash)
{
    for (char **setting = environ; setting && *setting; setting++)
        if (strncmp(*setting, "CL_CONFIG_", 10) == 0)
            hash = clqi_hash_text(hash, *setting);
    return hash;
}

clqi_cached_binary clqi_binary_locate(const clqi_device *device, const char *const *sources, size_t source_count,
                                      const char *options)
{
    clqi_cached_binary cached = {.path = clqi_cache_folder("CLQ_KERNEL_CACHE_DIR", "kernels")};
    if (!device->traits.is_intel_cpu || !cached.path.length)
        return (clqi_cached_binary){0};
    cached.key = clqi_hash_text(hash_settings(hash_processor(0)), device->traits.info.driver);
    cached.key = clqi_hash_text(cached.key, options);
    for (size_t i = 0; i < source_count; i++)
        cached.key = clqi_hash_text(cached.key, sources[i]);
    clqi_text_append(&cached.path, "/%016" PRIx64 ".bin", cached.key);
    const bool fits = cached.path.length + sizeof TEMPORARY_SUFFIX < sizeof cached.path.chars;
    return fits ? cached : (clqi_cached_binary){0};
}

/* A driver may crash on a damaged binary, so it never sees one. */
static unsigned char *read_intact(const clqi_cached_binary *cached, size_t *bytes)
{
    FILE *file = fopen(cached->path.chars, "re");
    if (!file)
        return NULL;
    struct stat status;
    uint64_t checksum;
    unsigned char *binary = NULL;
    if (fstat(fileno(file), &status) == 0 && status.st_size > (off_t)sizeof checksum &&
        status.st_size <= MAX_FILE_BYTES) {
        *bytes = (size_t)status.st_size - sizeof checksum;
        binary = malloc(*bytes);
    }
    const bool is_intact = binary && fread(&checksum, sizeof checksum, 1, file) == 1 &&
                           fread(binary, *bytes, 1, file) == 1 &&
                           checksum == clqi_hash_bytes(cached->key, binary, *bytes);
    fclose(file);
    if (is_intact)
        return binary;
    free(binary);
    return NULL;
}

cl_program clqi_binary_load(const clqi_device *device, const clqi_cached_binary *cached, const char *options)
{
    size_t bytes = 0;
    unsigned char *binary = cached->path.length ? read_intact(cached, &bytes) : NULL;
    if (!binary)
        return NULL;
    cl_program program = device->cl.CreateProgramWithBinary(device->context, 1, &device->id, &bytes,
                                                            (const unsigned char *[]){binary}, NULL, NULL);
    free(binary);
    if (!program || device->cl.BuildProgram(program, 1, &device->id, options, NULL, NULL) == CL_SUCCESS)
        return program;
    device->cl.ReleaseProgram(program);
    return NULL;
}

static void make_parents(clqi_text path)
{
    for (char *slash = strchr(path.chars + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path.chars, 0700);
        *slash = '/';
    }
}

/* The file appears whole, since other processes may be reading or writing it. */
static void write_whole(const clqi_cached_binary *cached, const unsigned char *binary, size_t bytes)
{
    make_parents(cached->path);
    clqi_text temporary = cached->path;
    clqi_text_append(&temporary, TEMPORARY_SUFFIX);
    const int file = mkostemp(temporary.chars, O_CLOEXEC);
    if (file < 0)
        return;
    const uint64_t checksum = clqi_hash_bytes(cached->key, binary, bytes);
    const bool is_written = write(file, &checksum, sizeof checksum) == (ssize_t)sizeof checksum &&
                            write(file, binary, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !is_written || rename(temporary.chars, cached->path.chars) != 0)
        unlink(temporary.chars);
}

void clqi_binary_save(const clqi_device *device, const clqi_cached_binary *cached, cl_program program)
{
    size_t bytes = 0;
    /* This fails if the caller's context has several devices, each with a binary of its own. */
    if (!cached->path.length ||
        device->cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL) != CL_SUCCESS || !bytes)
        return;
    unsigned char *binary = malloc(bytes);
    if (binary && device->cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
        write_whole(cached, binary, bytes);
    free(binary);
}
