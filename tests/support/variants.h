/* Every variant of an operation against its reference. */
#ifndef CLQ_TESTS_VARIANTS_H
#define CLQ_TESTS_VARIANTS_H

#include "dispatch/coverage.h"

/* Builds each of the operation's programs for each variant that the device can run, and checks its hard cases.
 * `simulate` may be NULL. */
void check_every_variant(const clqi_operation *operation, const char *simulate);

/* Compiling takes most of a test's time. So this gives just enough programs to use each build option, unless
 * $CLQ_TEST_EVERY_PROGRAM asks for all. */
void choose_tested_programs(const clqi_operation *operation, const clqi_variant *variant, clqi_programs *programs);

#endif
