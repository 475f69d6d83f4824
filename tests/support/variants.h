/* Every variant of an operation against its reference. */
#ifndef CLQ_TESTS_VARIANTS_H
#define CLQ_TESTS_VARIANTS_H

#include "dispatch/operation.h"

/* Builds each of the operation's programs for each variant that the device can run, and checks its hard cases.
 * `simulate` may be NULL. */
void check_every_variant(const clqi_operation *operation, const char *simulate);

#endif
