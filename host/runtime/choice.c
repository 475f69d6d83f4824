/* What "auto", "gpu", "all" or "0,2" means among a list of devices. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

/* Compute units do not compare across vendors, and integrated GPUs count many small ones. */
static bool is_stronger(const clq_device_info *device, const clq_device_info *other)
{
    return device->integrated != other->integrated ? other->integrated : device->compute_units > other->compute_units;
}

static const clq_device_info *best_of_kind(const clq_device_info *devices, size_t count, clq_device_kind kind)
{
    const clq_device_info *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (devices[i].kind == kind && (!best || is_stronger(&devices[i], best)))
            best = &devices[i];
    return best;
}

static bool is_chosen(const clqi_choice *choice, uint32_t index)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->indices[i] == index)
            return true;
    return false;
}

static clq_status unknown(const char *text, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                     "unknown device '%s'; choose from auto, cpu, gpu, all, reference, an index, or a list such as 0,1",
                     text);
}

static clq_status missing(const char *text, size_t count, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_NO_DEVICE, "there is no device '%s' among the %zu that 'clquant devices' lists", text,
                     count);
}

static clq_status choose_listed(size_t count, const char *text, clqi_choice *choice, clq_error *error)
{
    bool are_all_there = true;
    char *end = NULL;
    for (const char *rest = text; !end || *end; rest = end + 1) {
        const unsigned long index = strtoul(rest, &end, 10);
        if (!isdigit((unsigned char)*rest) || (*end && *end != ','))
            return unknown(text, error);
        if (index >= count)
            are_all_there = false;
        else if (!is_chosen(choice, (uint32_t)index))
            choice->indices[choice->count++] = (uint32_t)index;
    }
    return are_all_there ? CLQ_OK : missing(text, count, error);
}

clq_status clqi_choose_among(const clq_device_info *devices, size_t count, const char *text, clqi_choice *choice,
                             clq_error *error)
{
    const clq_device_info *gpu = best_of_kind(devices, count, CLQ_DEVICE_GPU);
    const clq_device_info *cpu = best_of_kind(devices, count, CLQ_DEVICE_CPU);
    const clq_device_info *first = gpu ? gpu : cpu ? cpu : count ? devices : NULL;
    const bool takes_all = strcmp(text, "all") == 0;
    choice->count = 0;
    if (strcmp(text, "gpu") == 0)
        first = gpu;
    else if (strcmp(text, "cpu") == 0)
        first = cpu;
    else if (!takes_all && strcmp(text, "auto") != 0)
        return choose_listed(count, text, choice, error);
    if (!first)
        return missing(text, count, error);
    choice->indices[choice->count++] = first->index;
    for (size_t i = 0; takes_all && i < count; i++)
        if (&devices[i] != first)
            choice->indices[choice->count++] = devices[i].index;
    return CLQ_OK;
}
