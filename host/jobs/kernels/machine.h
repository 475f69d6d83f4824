/* What clq_report() says of the machine. It names no user and no host. */
#ifndef CLQI_JOBS_KERNELS_MACHINE_H
#define CLQI_JOBS_KERNELS_MACHINE_H

#include "jobs/kernels/isolation.h"
#include "jobs/kernels/report.h"

/* Adds "system", "devices" and "advice" to the draft. A child lists the devices, with the callbacks of `context`. */
clq_status clqi_describe_machine(const clq_context_options *context, double timeout, clqi_draft *draft,
                                 clq_error *error);

#endif
