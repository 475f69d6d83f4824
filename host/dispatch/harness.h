/* The one driver that checks a build on a case: for the first-use check, the self-test, the tests and benchmarks. */
#ifndef CLQI_DISPATCH_HARNESS_H
#define CLQI_DISPATCH_HARNESS_H

#include "dispatch/build.h"

/* Runs the case into poisoned outputs between guard bytes, and compares everything with the reference. */
clq_status clqi_check_case(clq_context *context, const clqi_operation *operation, const clqi_build *build,
                           const clqi_case *problem, clq_error *error);

/* Checks each hard case for `like` that the variant accepts. It is an error if there is none. */
clq_status clqi_check_hard_cases(clq_context *context, const clqi_operation *operation, const clqi_build *build,
                                 const void *like, clq_error *error);

#endif
