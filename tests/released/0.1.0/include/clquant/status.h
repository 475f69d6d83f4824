/* Errors, the version, and the conventions that every header follows.
 *
 * A function that can fail returns a status and fills a caller-owned clq_error, which may be NULL. The library never
 * prints, exits or aborts. An options struct starts with its own size and means "the default" by zero, so it can grow;
 * its CLQ_..._OPTIONS macro (C only) fills in the size. */
#ifndef CLQUANT_STATUS_H
#define CLQUANT_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef CLQ_API
#ifdef __cplusplus
#define CLQ_API extern "C" __attribute__((visibility("default")))
#else
#define CLQ_API __attribute__((visibility("default")))
#endif
#endif

typedef enum clq_status {
    CLQ_OK = 0,
    CLQ_INVALID_ARGUMENT = 1, /* the call or its options are wrong */
    CLQ_BAD_INPUT = 2,        /* a file or its data is malformed */
    CLQ_NOT_FINITE = 3,       /* a NaN or an infinity where none can be represented */
    CLQ_UNSUPPORTED = 4,      /* valid, but clquant cannot do it rightly */
    CLQ_OUT_OF_MEMORY = 5,    /* on the host or on the device */
    CLQ_IO_ERROR = 6,
    CLQ_OUTPUT_EXISTS = 7,
    CLQ_NO_DEVICE = 8,
    CLQ_DEVICE_ERROR = 9,
    CLQ_MISMATCH = 10, /* a device result differs from the reference */
    CLQ_CANCELLED = 11,
} clq_status;

typedef struct clq_error {
    clq_status status;
    char message[1024]; /* UTF-8, with no control characters: safe to print */
} clq_error;

/* "MAJOR.MINOR.PATCH" */
CLQ_API const char *clq_version(void);

/* Replaces control characters and invalid UTF-8 with '?', in place, so that a name from a file is safe to show. */
CLQ_API void clq_make_printable(char *text);

#endif
