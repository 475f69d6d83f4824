/* Filling a clq_error. */
#ifndef CLQI_BASE_ERROR_H
#define CLQI_BASE_ERROR_H

#include "clquant/status.h"

#define CLQI_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

void clqi_error_set(clq_error *error, clq_status status, const char *format, ...) CLQI_PRINTF(3);

/* Puts "PREFIX: " before the message, so that each layer can add what it knows: the tensor, then the file. */
void clqi_error_prefix(clq_error *error, const char *format, ...) CLQI_PRINTF(2);

/* These yield the status. They are macros so that the static analyzer sees which. */
#define CLQI_FAIL(error, status, ...) (clqi_error_set((error), (status), __VA_ARGS__), (status))
#define CLQI_OUT_OF_MEMORY(error) CLQI_FAIL((error), CLQ_OUT_OF_MEMORY, "out of memory")

/* Returns from the caller on failure. Use it only in a function that has nothing to release. */
#define CLQI_TRY(call)                        \
    do {                                      \
        const clq_status try_status = (call); \
        if (try_status != CLQ_OK)             \
            return try_status;                \
    } while (0)

#endif
