/* What "auto", "gpu", "all" or "0,2" means among a list of devices. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

/* Mesa offers the GPUs that their makers' drivers do, with slower code, and often counts more units in them. */
static bool is_mesa(const clq_device_info *device)
{
    return strcmp(device->platform, "rusticl") == 0 || strcmp(device->platform, "Clover") == 0;
}

/* Lower is better. Compute units only break ties, since integrated GPUs count many small ones. */
static int class_of(const clq_device_info *device)
{
    const int kind = device->kind == CLQ_DEVICE_GPU ? 0 : device->kind == CLQ_DEVICE_CPU ? 1 : 2;
    return 4 * kind + 2 * device->integrated + is_mesa(device);
}

static bool is_stronger(const clq_device_info *device, const clq_device_info *other)
{
    return class_of(device) != class_of(other) ? class_of(device) < class_of(other)
                                               : device->compute_units > other->compute_units;
}

/* Inserts `device` behind those that are at least as strong. */
static void rank(const clq_device_info *devices, const clq_device_info *device, clqi_choice *choice)
{
    size_t place = choice->count++;
    for (; place > 0 && is_stronger(device, &devices[choice->indices[place - 1]]); place--)
        choice->indices[place] = choice->indices[place - 1];
    choice->indices[place] = device->index;
}

/* The processes of one machine take turns among the devices of the best one's class. */
static void take_turns(const clq_device_info *devices, uint64_t local_rank, clqi_choice *choice)
{
    const clqi_choice ranked = *choice;
    size_t peers = 1;
    while (peers < ranked.count && class_of(&devices[ranked.indices[peers]]) == class_of(&devices[ranked.indices[0]]))
        peers++;
    for (size_t i = 0; i < peers; i++)
        choice->indices[i] = ranked.indices[(local_rank % peers + i) % peers];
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

clq_status clqi_choose_among(const clq_device_info *devices, size_t count, const char *text, uint64_t local_rank,
                             clqi_choice *choice, clq_error *error)
{
    const bool wants_gpu = strcmp(text, "gpu") == 0, wants_cpu = strcmp(text, "cpu") == 0;
    const bool takes_one = wants_gpu || wants_cpu || strcmp(text, "auto") == 0;
    *choice = (clqi_choice){.takes_one = takes_one, .is_listed = !takes_one && strcmp(text, "all") != 0};
    if (choice->is_listed)
        return choose_listed(count, text, choice, error);
    for (size_t i = 0; i < count; i++)
        if ((!wants_gpu || devices[i].kind == CLQ_DEVICE_GPU) && (!wants_cpu || devices[i].kind == CLQ_DEVICE_CPU))
            rank(devices, &devices[i], choice);
    if (choice->count == 0)
        return missing(text, count, error);
    if (takes_one)
        take_turns(devices, local_rank, choice);
    return CLQ_OK;
}
