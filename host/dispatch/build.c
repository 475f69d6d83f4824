#include "dispatch/build.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/avoidance.h"
#include "dispatch/harness.h"
#include "dispatch/tuning.h"

enum {
    /* A build that ran out of memory is tried again by the next call, but only a few times. */
    MAX_SHORTAGES = 3,
};

bool clqi_variant_runs(const clq_context *context, const clqi_variant *variant)
{
    return !variant->runs_on || variant->runs_on(clqi_device_traits(context->device));
}

bool clqi_variant_suits(const clq_context *context, const clqi_variant *variant)
{
    return variant->prefers == CLQI_PREFERS_ANY ||
           (variant->prefers == CLQI_PREFERS_CPU) == (context->info.kind == CLQ_DEVICE_CPU);
}

bool clqi_variant_is_forced(const clq_context *context, const clqi_variant *variant)
{
    const char *list = context->forced_variants.chars;
    const size_t length = strlen(variant->name);
    for (const char *found = strstr(list, variant->name); found; found = strstr(found + 1, variant->name))
        if ((found == list || found[-1] == ',') && (found[length] == '\0' || found[length] == ','))
            return true;
    return false;
}

bool clqi_variant_applies(const clq_context *context, const clqi_variant *variant, const void *parameters)
{
    return clqi_variant_runs(context, variant) && (!variant->accepts || variant->accepts(parameters));
}

const clqi_variant *clqi_variant_next(const clq_context *context, const clqi_operation *operation,
                                      const void *parameters, size_t *turn)
{
    while (*turn < 2 * operation->variant_count) {
        const bool is_first_round = *turn < operation->variant_count;
        const clqi_variant *variant = &operation->variants[is_first_round ? *turn : *turn - operation->variant_count];
        ++*turn;
        if (clqi_variant_suits(context, variant) == is_first_round &&
            clqi_variant_applies(context, variant, parameters) && !clqi_why_avoided(context, variant))
            return variant;
    }
    return NULL;
}

static uint32_t tunable_value(const clqi_variant *variant, const uint32_t *tunables, size_t index)
{
    return tunables ? tunables[index] : variant->tunables[index].initial;
}

void clqi_build_options(const clqi_operation *operation, const clqi_variant *variant, const void *parameters,
                        const uint32_t *tunables, clqi_text *options)
{
    if (operation->build_options)
        operation->build_options(parameters, options);
    if (variant->options)
        clqi_text_append(options, " %s", variant->options);
    for (size_t i = 0; i < CLQI_MAX_TUNABLES && variant->tunables[i].name; i++)
        clqi_text_append(options, " -D%s=%" PRIu32, variant->tunables[i].name, tunable_value(variant, tunables, i));
}

static clq_status build_and_check(clq_context *context, const clqi_operation *operation, const void *parameters,
                                  clqi_build *build, clq_error *error)
{
    const clqi_variant *variant = build->variant;
    const char *text = variant->text ? variant->text : clqi_kernel_source_text(variant->source);
    if (!text)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "its source, %s, is not embedded", variant->source);
    char *flat = NULL;
    CLQI_TRY(clqi_kernel_source_flatten(variant->text ? variant->name : variant->source, text, &flat, error));
    const clq_status status = clqi_program_build(context->device, flat, build->options.chars, &build->program, error);
    free(flat);
    CLQI_TRY(status);
    return clqi_check_hard_cases(context, operation, build, parameters, error);
}

/* Returns NULL if memory runs out. */
static clqi_build *find_or_add(clq_context *owner, const clqi_variant *variant, const uint32_t *tunables,
                               const clqi_text *options)
{
    int shortages = 0;
    for (clqi_build *build = owner->builds; build; build = build->next)
        if (build->variant == variant && strcmp(build->options.chars, options->chars) == 0 &&
            (build->failure.status != CLQ_OUT_OF_MEMORY || ++shortages == MAX_SHORTAGES))
            return build;
    clqi_build *build = calloc(1, sizeof *build);
    if (!build)
        return NULL;
    build->variant = variant;
    build->options = *options;
    for (size_t i = 0; i < CLQI_MAX_TUNABLES; i++)
        build->tunables[i] = tunable_value(variant, tunables, i);
    build->next = owner->builds;
    return owner->builds = build;
}

clq_status clqi_build_get(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                          const void *parameters, const uint32_t *tunables, clqi_build **found, clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    clqi_text options = {0};
    clqi_build_options(operation, variant, parameters, tunables, &options);
    pthread_mutex_lock(&context->owner->builds_lock);
    clqi_build *build = *found = find_or_add(context->owner, variant, tunables, &options);
    clq_status status = build ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    if (build && !build->program && build->failure.status == CLQ_OK) {
        clq_error failure = {0};
        failure.status = build_and_check(context, operation, parameters, build, &failure);
        /* A full disk is no fault of the variant, so it is not held against it and no other is tried. */
        if (failure.status == CLQ_IO_ERROR) {
            status = CLQI_FAIL(error, CLQ_IO_ERROR, "%s", failure.message);
        } else if (failure.status != CLQ_OK) {
            clqi_error_prefix(&failure, "%s failed its self-check", variant->name);
            build->failure = failure;
        }
    }
    pthread_mutex_unlock(&context->owner->builds_lock);
    return status;
}

clq_status clqi_build_get_tuned(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                                const void *parameters, clqi_build **build, clq_error *error)
{
    uint32_t tunables[CLQI_MAX_TUNABLES];
    if (clqi_tuning_get(context, variant, tunables)) {
        CLQI_TRY(clqi_build_get(context, operation, variant, parameters, tunables, build, error));
        if ((*build)->failure.status == CLQ_OK)
            return CLQ_OK;
        if (!atomic_exchange(&(*build)->is_reported, true))
            clqi_warn(&context->notifier, "%s; trying it without its tuned values", (*build)->failure.message);
    }
    return clqi_build_get(context, operation, variant, parameters, NULL, build, error);
}

void clqi_builds_release(clq_context *context, const clqi_variant *variant)
{
    for (clqi_build **link = &context->builds; *link;) {
        clqi_build *build = *link;
        if (variant && build->variant != variant) {
            link = &build->next;
            continue;
        }
        *link = build->next;
        clqi_program_release(build->program);
        free(build);
    }
}
