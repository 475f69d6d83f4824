/* Holding a device's result against the reference. */
#ifndef CLQI_DISPATCH_VERIFY_H
#define CLQI_DISPATCH_VERIFY_H

#include "dispatch/build.h"

/* Runs the reference, in the default float mode. */
clq_status clqi_run_reference(const clqi_operation *operation, const void *parameters, void *const *data,
                              clq_error *error);

/* Returns CLQ_MISMATCH, with the position and both values, unless the two results agree. */
clq_status clqi_compare_results(const clqi_operation *operation, const void *parameters, void *const *actual,
                                void *const *expected, clq_error *error);

/* Recomputes a few parts of a finished result. */
clq_status clqi_check_sample(const clqi_prepared *prepared, const clqi_data *data, clq_error *error);

/* Executes an operation that has `foresee`, and checks what `rounds` calls of that expect. */
clq_status clqi_execute_foreseen(const clqi_prepared *prepared, const clqi_data *data, int rounds, clq_error *error);

/* Executes, then checks as much as the context asks for. */
clq_status clqi_execute_verified(const clqi_prepared *prepared, const clqi_data *data, clq_error *error);

#endif
