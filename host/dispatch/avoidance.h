/* The variants that a self-test found to crash, hang or go wrong on a driver, where the check before their first use
 * cannot protect a caller. Their store has {"cause": TEXT, "depth": NUMBER, "kernel": HASH} for each. */
#ifndef CLQI_DISPATCH_AVOIDANCE_H
#define CLQI_DISPATCH_AVOIDANCE_H

#include "dispatch/context.h"
#include "dispatch/store.h"

extern const clqi_store clqi_avoidance_store;

/* Returns why dispatch passes over the variant, or NULL if it does not. A forced variant is never avoided. */
const char *clqi_why_avoided(const clq_context *context, const clqi_variant *variant);

/* Drops the variant's entry if its kernel has changed since, as a new release may have mended it. */
void clqi_avoidance_expire(json_t *avoided, const clq_device_info *device, const clqi_variant *variant);

/* `depth` rises with the thoroughness of the test. Returns false if memory runs out. */
bool clqi_avoidance_add(json_t *avoided, const clq_device_info *device, const clqi_variant *variant, int depth,
                        const char *cause);

/* Drops the entry of a variant that has passed a test as thorough as the one it failed. Returns whether it did. */
bool clqi_avoidance_pardon(json_t *avoided, const clq_device_info *device, const clqi_variant *variant, int depth);

#endif
