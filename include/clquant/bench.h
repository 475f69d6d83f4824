/* Timing, tuning and testing kernel variants. */
#ifndef CLQUANT_BENCH_H
#define CLQUANT_BENCH_H

#include "clquant/context.h"

#endif
