#include "runtime/signals.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

static const int watched[CLQI_WATCHED_SIGNALS] = {
    SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS, SIGFPE,  SIGUSR1,
    SIGSEGV, SIGUSR2, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS, SIGALRM,
};

/* A handler that one of the program's own threads set meanwhile must stay. */
static bool is_drivers(const struct sigaction *action)
{
    void *handler;
    Dl_info where;
    memcpy(&handler, &action->sa_handler, sizeof handler);
    return dladdr(handler, &where) && where.dli_fname &&
           (strstr(where.dli_fname, "libLLVM") || strstr(where.dli_fname, "libclang") ||
            strstr(where.dli_fname, "libpocl"));
}

void clqi_signals_save(clqi_signals *saved)
{
    for (int i = 0; i < CLQI_WATCHED_SIGNALS; i++)
        sigaction(watched[i], NULL, &saved->actions[i]);
}

void clqi_signals_restore(const clqi_signals *saved)
{
    for (int i = 0; i < CLQI_WATCHED_SIGNALS; i++) {
        struct sigaction now;
        if (sigaction(watched[i], NULL, &now) == 0 && now.sa_handler != saved->actions[i].sa_handler &&
            is_drivers(&now))
            sigaction(watched[i], &saved->actions[i], NULL);
    }
}
