/* What stands in for a matrix's sensitivity when the model has not been run. */
#ifndef CLQI_JOBS_BUDGET_TYPICAL_H
#define CLQI_JOBS_BUDGET_TYPICAL_H

#include "jobs/checkpoint/job.h"

/* Beside the model's other matrices, how much an error as large as the matrix itself usually costs. */
double clqi_typical_share(const clqi_checkpoint_job *draft, size_t tensor);

#endif
