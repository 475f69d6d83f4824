#include "dispatch/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/avoidance.h"
#include "dispatch/build.h"
#include "dispatch/tuning.h"

static const clq_device_info reference_info = {
    .kind = CLQ_DEVICE_REFERENCE,
    .name = "reference",
    .vendor = "clquant",
    .platform = "scalar C",
    .driver = CLQI_VERSION,
    .compute_units = 1,
    .max_buffer_bytes = PTRDIFF_MAX,
    .shares_host_memory = true,
    .exact_float = true,
    .fp64 = true,
};

/* Creates a context with the options of `model` and no device yet. */
static clq_context *create_like(const clq_context *model)
{
    clq_context *context = malloc(sizeof *context);
    if (context)
        *context = (clq_context){.info = reference_info,
                                 .verify = model->verify,
                                 .notifier = model->notifier,
                                 .forced_variants = model->forced_variants,
                                 .owner = context,
                                 .builds_lock = PTHREAD_MUTEX_INITIALIZER};
    return context;
}

/* Moves on from a device that does not open, unless it was asked for by its index. */
static clq_status open_chosen(clq_context *first, const clqi_choice *choice, const char *simulate, clq_error *error)
{
    clq_context *last = NULL;
    for (size_t i = 0; i < choice->count && !(last && choice->takes_one); i++) {
        clqi_device *device = NULL;
        const clq_status status = clqi_device_open(choice->indices[i], simulate, &device, error);
        if (status != CLQ_OK) {
            if (choice->is_listed || status == CLQ_INVALID_ARGUMENT || (!last && i + 1 == choice->count))
                return status;
            clqi_warn(&first->notifier, "%s; going on without it", error->message);
            continue;
        }
        last = last ? (last->next_device = create_like(first)) : first;
        if (!last) {
            clqi_device_close(device);
            return CLQI_OUT_OF_MEMORY(error);
        }
        last->device = device;
    }
    return CLQ_OK;
}

static clq_status open_devices(clq_context *context, const clq_context_options *options, void *opencl_queue,
                               clq_error *error)
{
    const char *text = options->device ? options->device : "auto";
    const char *simulate = options->simulate ? options->simulate : getenv("CLQ_SIMULATE");
    if (opencl_queue)
        return clqi_device_adopt(opencl_queue, simulate, &context->device, error);
    if (strcmp(text, "reference") == 0)
        return CLQ_OK;
    clq_error cause;
    clqi_choice choice;
    clq_status status = clqi_devices_choose(text, options->local_rank, &choice, &cause);
    if (status == CLQ_OK)
        status = open_chosen(context, &choice, simulate, &cause);
    else if (status != CLQ_NO_DEVICE)
        return CLQI_FAIL(error, status, "%s", cause.message);
    if (status == CLQ_OK)
        return CLQ_OK;
    if (context->device || status == CLQ_INVALID_ARGUMENT || (strcmp(text, "auto") != 0 && strcmp(text, "all") != 0))
        return CLQI_FAIL(error, status, "%s", cause.message);
    clqi_warn(&context->notifier, "the scalar reference will do the work, slowly, because %s", cause.message);
    return CLQ_OK;
}

clq_status clqi_context_open(const clq_context_options *options, void *opencl_queue, clq_context **opened,
                             clq_error *error)
{
    if ((unsigned)options->verify > CLQ_VERIFY_ALL)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown verification level %d", options->verify);
    clq_context *context = create_like(&(clq_context){
        .verify = options->verify == CLQ_VERIFY_DEFAULT ? CLQ_VERIFY_SAMPLE : options->verify,
        .notifier = {options->on_warning, options->on_progress, options->user},
    });
    if (!context)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_text_append(&context->forced_variants, "%s", options->variant ? options->variant : "");

    clq_status status = open_devices(context, options, opencl_queue, error);
    if (status == CLQ_OK && !context->device && context->forced_variants.length)
        status = CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the variant %s needs an OpenCL device", options->variant);
    if (status != CLQ_OK) {
        clq_context_destroy(context);
        return status;
    }
    for (clq_context *each = context; each && each->device; each = each->next_device) {
        each->info = clqi_device_traits(each->device)->info;
        clqi_tuning_load(each, &each->notifier);
        each->avoided = clqi_store_load(&clqi_avoidance_store, &each->info, &each->notifier);
    }
    *opened = context;
    return CLQ_OK;
}

static void hold_warning(void *sibling, const char *message)
{
    clqi_text_append(&((clq_context *)sibling)->held_warnings, "%s\n", message);
}

clq_status clqi_context_clone(clq_context *parent, clq_context *host, clq_context **cloned, clq_error *error)
{
    clq_context *sibling = create_like(parent);
    if (!sibling)
        return CLQI_OUT_OF_MEMORY(error);
    sibling->notifier = (clqi_notifier){.on_warning = hold_warning, .user = sibling};
    sibling->info = host->info;
    sibling->owner = host->owner;
    sibling->parent = parent;
    sibling->sample_state = clqi_random(&parent->sample_state);
    const clq_status status = host->device ? clqi_device_clone(host->device, &sibling->device, error) : CLQ_OK;
    if (status == CLQ_OK)
        *cloned = sibling;
    else
        free(sibling);
    return status;
}

static void report_to_parent(clq_context *sibling)
{
    char *rest = NULL;
    for (char *line = strtok_r(sibling->held_warnings.chars, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        clqi_warn(&sibling->parent->notifier, "%s", line);
    for (size_t i = 0; i < CLQI_MAX_OPERATIONS && sibling->last_used[i].operation; i++)
        clqi_context_note_variant(sibling->parent, sibling->last_used[i].operation, sibling->last_used[i].variant);
}

void clq_context_destroy(clq_context *context)
{
    while (context) {
        clq_context *next = context->next_device;
        if (context->parent)
            report_to_parent(context);
        for (size_t i = 0; i < CLQI_COUNT(context->staging); i++)
            clqi_memory_release(context->staging[i]);
        clqi_builds_release(context, NULL);
        clqi_program_release(context->collector);
        json_decref(context->tuning);
        json_decref(context->avoided);
        clqi_device_close(context->device);
        free(context);
        context = next;
    }
}

const clq_device_info *clq_context_device(const clq_context *context)
{
    return &context->info;
}

cl_command_queue clq_context_queue(const clq_context *context)
{
    return context->device ? clqi_device_queue(context->device) : NULL;
}

clq_status clqi_context_stage(clq_context *context, size_t slot, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    clqi_memory **kept = &context->staging[slot];
    if (!*kept || clqi_memory_bytes(*kept) < bytes) {
        clqi_memory_release(*kept);
        *kept = NULL;
        CLQI_TRY(clqi_memory_create(context->device, clqi_max(bytes, 1), kept, error));
    }
    *memory = *kept;
    return CLQ_OK;
}

/* Returns the operation's slot in last_used, or else the first free one. */
static size_t slot_of(const clq_context *context, const char *operation)
{
    size_t slot = 0;
    while (slot + 1 < CLQI_MAX_OPERATIONS && context->last_used[slot].operation &&
           strcmp(context->last_used[slot].operation, operation) != 0)
        slot++;
    return slot;
}

void clqi_context_note_variant(clq_context *context, const char *operation, const char *variant)
{
    const size_t slot = slot_of(context, operation);
    context->last_used[slot].operation = operation;
    context->last_used[slot].variant = variant;
}

const char *clq_context_last_variant(const clq_context *context, const char *operation)
{
    return context->last_used[slot_of(context, operation)].variant;
}
