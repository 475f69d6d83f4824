#ifndef CLQI_BASE_STACK_H
#define CLQI_BASE_STACK_H

#include <pthread.h>

/* Returns the size of a new thread's stack, which is what PoCL's workers get, or 0 if that is unknown. */
static inline size_t clqi_default_stack_bytes(void)
{
    pthread_attr_t attributes;
    size_t bytes = 0;
    if (pthread_attr_init(&attributes) != 0)
        return 0;
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    return bytes;
}

#endif
