/* A caller's flush-to-zero or rounding mode would change the bits that host C computes. */
#ifndef CLQI_BASE_FLOAT_MODE_H
#define CLQI_BASE_FLOAT_MODE_H

#include <fenv.h>

/* Sets the default mode, and returns the caller's for clqi_float_mode_restore(). Arithmetic between the two belongs in
 * functions of another file, where the compiler cannot move it across them. */
static inline fenv_t clqi_float_mode_reset(void)
{
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void clqi_float_mode_restore(const fenv_t *callers)
{
    fesetenv(callers);
}

#endif
