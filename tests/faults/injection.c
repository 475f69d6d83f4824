#include "faults/injection.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "runtime/opencl_api.h"

typedef enum family {
    MEMORY,
    FILES,
    THREADS,
    OPENCL,
} family;

/* A block of memory, a reference to an OpenCL object, a descriptor, a mapping or a thread. */
typedef struct holding {
    uintptr_t handle;
    const char *source;
    uint64_t trial;
} holding;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static holding holdings[1 << 16];
static size_t holding_count;
static bool is_watching;
static struct {
    bool is_armed, persists;
    uint64_t number, calls;
    const char *failed;
    family failed_family;
} plan;

static bool fails(const char *name, family kind)
{
    pthread_mutex_lock(&lock);
    const bool is_chosen = plan.is_armed && plan.calls++ == plan.number;
    if (is_chosen) {
        plan.failed = name;
        plan.failed_family = kind;
    }
    const bool does_fail = is_chosen || (plan.is_armed && plan.persists && plan.failed && plan.failed_family == kind);
    pthread_mutex_unlock(&lock);
    if (does_fail)
        errno = kind == FILES ? ENOSPC : ENOMEM;
    return does_fail;
}

static void hold(uintptr_t handle, const char *source)
{
    pthread_mutex_lock(&lock);
    if (is_watching && holding_count == CLQI_COUNT(holdings))
        abort();
    if (is_watching)
        holdings[holding_count++] = (holding){handle, source, plan.number};
    pthread_mutex_unlock(&lock);
}

static void let_go(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    for (size_t i = holding_count; i-- > 0;) {
        if (holdings[i].handle == handle) {
            holdings[i] = holdings[--holding_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

static void *held(void *pointer, const char *source)
{
    if (pointer)
        hold((uintptr_t)pointer, source);
    return pointer;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, performance-no-int-to-ptr) */
/* tests.cmake finds these two macros at the starts of lines. */
#define WRAP(name, type, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define FAILS_WITH(name, type, parameters, arguments)              \
    WRAP(name, type, parameters)                                   \
    {                                                              \
        return fails(#name, FILES) ? -1 : __real_##name arguments; \
    }

WRAP(malloc, void *, (size_t bytes))
{
    return fails("malloc", MEMORY) ? NULL : held(__real_malloc(bytes), "malloc");
}

WRAP(calloc, void *, (size_t count, size_t bytes))
{
    return fails("calloc", MEMORY) ? NULL : held(__real_calloc(count, bytes), "calloc");
}

WRAP(realloc, void *, (void *memory, size_t bytes))
{
    if (fails("realloc", MEMORY))
        return NULL;
    let_go((uintptr_t)memory);
    return held(__real_realloc(memory, bytes), "realloc");
}

WRAP(posix_memalign, int, (void **memory, size_t alignment, size_t bytes))
{
    if (fails("posix_memalign", MEMORY) || __real_posix_memalign(memory, alignment, bytes) != 0)
        return ENOMEM;
    held(*memory, "posix_memalign");
    return 0;
}

WRAP(strdup, char *, (const char *text))
{
    return fails("strdup", MEMORY) ? NULL : held(__real_strdup(text), "strdup");
}

WRAP(strndup, char *, (const char *text, size_t most))
{
    return fails("strndup", MEMORY) ? NULL : held(__real_strndup(text, most), "strndup");
}

WRAP(free, void, (void *memory))
{
    let_go((uintptr_t)memory);
    __real_free(memory);
}

WRAP(open64, int, (const char *path, int flags, mode_t mode))
{
    const int descriptor = fails("open", FILES) ? -1 : __real_open64(path, flags, mode);
    if (descriptor >= 0)
        hold((uintptr_t)descriptor, "open");
    return descriptor;
}

WRAP(close, int, (int descriptor))
{
    let_go((uintptr_t)descriptor);
    return __real_close(descriptor);
}

WRAP(opendir, DIR *, (const char *path))
{
    return fails("opendir", FILES) ? NULL : held(__real_opendir(path), "opendir");
}

WRAP(closedir, int, (DIR * folder))
{
    let_go((uintptr_t)folder);
    return __real_closedir(folder);
}

WRAP(mmap64, void *, (void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset))
{
    void *mapping =
        fails("mmap", MEMORY) ? MAP_FAILED : __real_mmap64(address, bytes, protection, flags, descriptor, offset);
    return mapping == MAP_FAILED ? mapping : held(mapping, "mmap");
}

WRAP(munmap, int, (void *address, size_t bytes))
{
    let_go((uintptr_t)address);
    return __real_munmap(address, bytes);
}

/* Thousands of real syncs would take minutes. */
WRAP(fsync, int, (int descriptor))
{
    (void)descriptor;
    return fails("fsync", FILES) ? -1 : 0;
}

FAILS_WITH(pwrite64, ssize_t, (int file, const void *source, size_t bytes, off_t at), (file, source, bytes, at))
FAILS_WITH(pread64, ssize_t, (int file, void *target, size_t bytes, off_t at), (file, target, bytes, at))
FAILS_WITH(ftruncate64, int, (int file, off_t bytes), (file, bytes))
FAILS_WITH(mkdir, int, (const char *path, mode_t mode), (path, mode))
FAILS_WITH(rename, int, (const char *from, const char *to), (from, to))
FAILS_WITH(renameat2, int, (int a, const char *from, int b, const char *to, unsigned flags), (a, from, b, to, flags))

WRAP(pthread_create, int, (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument))
{
    const int code =
        fails("pthread_create", THREADS) ? EAGAIN : __real_pthread_create(thread, attributes, body, argument);
    if (code == 0)
        hold((uintptr_t)*thread, "pthread_create");
    return code;
}

WRAP(pthread_join, int, (pthread_t thread, void **result))
{
    let_go((uintptr_t)thread);
    return __real_pthread_join(thread, result);
}

/* Every argument of an OpenCL function travels as one word, so one stand-in serves them all. */
typedef uintptr_t word;
typedef word (*opencl_function)(word, word, word, word, word, word, word, word, word, word);

#define INDEX_ROW(name) INDEX_##name,
enum {
    CLQI_OPENCL_FUNCTIONS(INDEX_ROW) FUNCTION_COUNT
};

static opencl_function real_functions[FUNCTION_COUNT];

/* Of the functions that return an object, where the status goes. */
static const int status_argument[FUNCTION_COUNT] = {
    [INDEX_CreateContext] = 5,    [INDEX_CreateCommandQueue] = 3, [INDEX_CreateProgramWithSource] = 4,
    [INDEX_CreateKernel] = 2,     [INDEX_CreateBuffer] = 4,       [INDEX_CreateSubBuffer] = 4,
    [INDEX_EnqueueMapBuffer] = 9,
};

static word stand_in(int index, const char *name, const word *a)
{
    const bool releases = strncmp(name, "clRelease", 9) == 0 || index == INDEX_EnqueueUnmapMemObject;
    if (releases) {
        let_go(index == INDEX_EnqueueUnmapMemObject ? a[2] : a[0]);
    } else if (fails(name, OPENCL)) {
        /* A device that is lost does not go on writing. */
        if (index == INDEX_Finish)
            real_functions[index](a[0], 0, 0, 0, 0, 0, 0, 0, 0, 0);
        const cl_int code = plan.number % 2 ? CL_OUT_OF_RESOURCES : CL_INVALID_OPERATION;
        if (status_argument[index] && a[status_argument[index]])
            *(cl_int *)a[status_argument[index]] = code;
        return status_argument[index] ? 0 : (word)code;
    }
    const word result = real_functions[index](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
    if (status_argument[index] && result)
        hold(result, name);
    else if (strncmp(name, "clRetain", 8) == 0)
        hold(a[0], name);
    else if (index == INDEX_EnqueueNDRangeKernel && (cl_int)result == CL_SUCCESS && a[8])
        hold(*(const word *)a[8], "an event");
    return result;
}

#define DEFINE_STAND_IN(name)                                                                              \
    static word for_##name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j) \
    {                                                                                                      \
        return stand_in(INDEX_##name, "cl" #name, (word[]){a, b, c, d, e, f, g, h, i, j});                 \
    }
CLQI_OPENCL_FUNCTIONS(DEFINE_STAND_IN)

#define STAND_IN_ROW(name) {"cl" #name, for_##name},

static void *stand_in_for(void *real, const char *name)
{
    static const struct {
        const char *name;
        opencl_function function;
    } stand_ins[] = {CLQI_OPENCL_FUNCTIONS(STAND_IN_ROW)};
    for (size_t i = 0; real && i < FUNCTION_COUNT; i++) {
        if (strcmp(name, stand_ins[i].name) == 0) {
            real_functions[i] = (opencl_function)(word)real;
            return (void *)(word)stand_ins[i].function;
        }
    }
    return real;
}

/* A sanitizer looks up its own symbols through this, before instrumented code can run. */
void *__wrap_dlsym(void *library, const char *name) __attribute__((no_sanitize("address", "undefined")));
WRAP(dlsym, void *, (void *library, const char *name))
{
    void *real = __real_dlsym(library, name);
    return library == RTLD_NEXT || library == RTLD_DEFAULT ? real : stand_in_for(real, name);
}

void injection_start(void)
{
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, performance-no-int-to-ptr) */

void injection_arm(uint64_t number, bool persists)
{
    pthread_mutex_lock(&lock);
    plan = (__typeof__(plan)){.is_armed = true, .persists = persists, .number = number};
    pthread_mutex_unlock(&lock);
}

const char *injection_disarm(void)
{
    pthread_mutex_lock(&lock);
    plan.is_armed = false;
    pthread_mutex_unlock(&lock);
    return plan.failed;
}

void injection_watch(bool is_on)
{
    pthread_mutex_lock(&lock);
    is_watching = is_on;
    pthread_mutex_unlock(&lock);
}

clqi_text injection_take_leaks(int milliseconds)
{
    clqi_text leaks = {0};
    pthread_mutex_lock(&lock);
    for (int wait = 0; wait < milliseconds && holding_count; wait++) {
        pthread_mutex_unlock(&lock);
        usleep(1000);
        pthread_mutex_lock(&lock);
    }
    for (size_t i = 0; i < holding_count; i++)
        clqi_text_append(&leaks, "%s in trial %" PRIu64 "; ", holdings[i].source, holdings[i].trial);
    holding_count = 0;
    pthread_mutex_unlock(&lock);
    return leaks;
}
