/* Running one build on one problem, with no choice and no check. */
#ifndef CLQI_DISPATCH_EXECUTE_H
#define CLQI_DISPATCH_EXECUTE_H

#include "dispatch/build.h"

/* Fills prepared->packed if the variant has a packer. */
clq_status clqi_pack(clqi_prepared *prepared, const clqi_data *data, clq_error *error);

/* Moves host operands to the device and back as needed. `seconds`, unless NULL, gets the kernels' time alone. */
clq_status clqi_execute(const clqi_prepared *prepared, const clqi_data *data, double *seconds, clq_error *error);

/* Only queues that work. Follow it with clqi_queue_wait(), even if it fails. */
clq_status clqi_execute_start(const clqi_prepared *prepared, const clqi_data *data, clq_error *error);

#endif
