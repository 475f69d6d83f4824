/* Work on a device in a forked child, so that its driver can crash or hang without ending the caller.
 *
 * The child is a copy of this process, so a message may hold pointers to static data. */
#ifndef CLQI_JOBS_KERNELS_ISOLATION_H
#define CLQI_JOBS_KERNELS_ISOLATION_H

#include "base/notify.h"
#include "base/text.h"

typedef enum clqi_ending {
    CLQI_FINISHED,
    CLQI_CRASHED,
    CLQI_HUNG,
    CLQI_KILLED, /* from outside, as when the machine is out of memory */
    CLQI_OUT_OF_TIME,
} clqi_ending;

typedef struct clqi_isolation clqi_isolation;

/* The caller sets the first six fields, and zeroes the rest. Later runs take the device that the first one opened. */
struct clqi_isolation {
    clq_context_options context;
    clq_status (*work)(const clqi_isolation *self, clq_context *context, clq_error *error); /* in the child */
    void (*receive)(void *user, const void *message, size_t bytes);                         /* in the caller */
    void *user;
    double patience; /* seconds without progress or a message, after which it has hung */
    double deadline; /* on clqi_now()'s clock; 0 means none */

    int pipe;
    bool has_device;
    clq_device_info device;
    clqi_ending ending;
    clqi_text cause; /* of any ending but CLQI_FINISHED: "the driver crashed (Segmentation fault)" */
    clqi_text item;  /* of the last progress */
};

/* Reads the caller's options, which may be NULL. Fails in a process that has used OpenCL. */
clq_status clqi_isolation_options(const clq_context_options *given, clq_context_options *options, clq_error *error);

/* Returns the status of the work if it finished, and otherwise CLQ_OK. An ending before the device is open is an error.
 * Warnings and progress reach the callbacks in `context`. */
clq_status clqi_isolation_run(clqi_isolation *isolation, clq_error *error);

/* For `work`. */
void clqi_isolation_send(const clqi_isolation *isolation, const void *message, size_t bytes);

clqi_notifier clqi_isolation_notifier(const clqi_isolation *isolation);

#endif
