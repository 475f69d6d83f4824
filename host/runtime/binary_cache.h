/* Compiled programs kept on disk, for a driver that keeps none itself. Private to runtime/.
 * A file holds a checksum of 8 bytes and then the driver's binary. Any failure only means compiling again. */
#ifndef CLQI_RUNTIME_BINARY_CACHE_H
#define CLQI_RUNTIME_BINARY_CACHE_H

#include "runtime/opencl_api.h"

typedef struct clqi_cached_binary {
    uint64_t key;
    clqi_text path; /* empty if nothing is cached for this device */
} clqi_cached_binary;

clqi_cached_binary clqi_binary_locate(const clqi_device *device, const char *const *sources, size_t source_count,
                                      const char *options);

/* Returns the built program, or NULL. */
cl_program clqi_binary_load(const clqi_device *device, const clqi_cached_binary *cached, const char *options);

void clqi_binary_save(const clqi_device *device, const clqi_cached_binary *cached, cl_program program);

#endif
