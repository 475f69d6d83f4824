#include "base/notify.h"

#include <stdarg.h>
#include <stdio.h>

void clqi_warn(const clqi_notifier *notifier, const char *format, ...)
{
    if (!notifier->on_warning)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    clq_make_printable(message);
    notifier->on_warning(notifier->user, message);
}

clq_status clqi_report_progress(const clqi_notifier *notifier, const char *item, uint64_t done, uint64_t total,
                                clq_error *error)
{
    if (!notifier->on_progress)
        return CLQ_OK;
    char printable[256];
    snprintf(printable, sizeof printable, "%s", item);
    clq_make_printable(printable);
    const clq_progress progress = {.item = printable, .done = done, .total = total};
    return notifier->on_progress(notifier->user, &progress) ? CLQ_OK : CLQI_FAIL(error, CLQ_CANCELLED, "cancelled");
}
