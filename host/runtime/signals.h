/* PoCL and its LLVM install signal handlers when they start and when they compile. These two undo that. */
#ifndef CLQI_RUNTIME_SIGNALS_H
#define CLQI_RUNTIME_SIGNALS_H

#include <signal.h>

enum {
    CLQI_WATCHED_SIGNALS = 17,
};

typedef struct clqi_signals {
    struct sigaction actions[CLQI_WATCHED_SIGNALS];
} clqi_signals;

void clqi_signals_save(clqi_signals *saved);
void clqi_signals_restore(const clqi_signals *saved);

#endif
