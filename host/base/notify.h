/* Warnings and progress, through the caller's callbacks. Use them on the calling thread only. */
#ifndef CLQI_BASE_NOTIFY_H
#define CLQI_BASE_NOTIFY_H

#include "base/error.h"
#include "clquant/context.h"

typedef struct clqi_notifier {
    void (*on_warning)(void *user, const char *message);
    bool (*on_progress)(void *user, const clq_progress *progress);
    void *user;
} clqi_notifier;

void clqi_warn(const clqi_notifier *notifier, const char *format, ...) CLQI_PRINTF(2);

/* Returns CLQ_CANCELLED if the caller asks to stop. */
clq_status clqi_report_progress(const clqi_notifier *notifier, const char *item, uint64_t done, uint64_t total,
                                clq_error *error);

#endif
