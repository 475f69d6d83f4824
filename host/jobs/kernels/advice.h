/* Explaining a GPU that Linux sees and OpenCL does not. */
#ifndef CLQI_JOBS_KERNELS_ADVICE_H
#define CLQI_JOBS_KERNELS_ADVICE_H

#include "base/text.h"
#include "clquant/context.h"

/* Looks at /sys, /dev, /etc and /usr under `root`, which is "" for this machine. Appends a line for each vendor whose
 * GPU is there but not among `devices`. */
void clqi_advise(const char *root, const clq_device_info *devices, size_t count, clqi_text *advice);

#endif
