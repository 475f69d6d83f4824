#include "dispatch/coverage.h"

#include <stdio.h>
#include <string.h>

/* Options, each between two spaces. */
typedef struct option_set {
    char chars[16384];
    size_t length;
} option_set;

/* Counts the program's options that `seen` lacks, and adds them if asked. */
static size_t count_new_options(const clqi_operation *operation, uint32_t index, option_set *seen, bool adds)
{
    clqi_case like = {0};
    clqi_text options = {0};
    if (operation->program_case(index, &like) && operation->build_options)
        operation->build_options(like.parameters, &options);
    size_t count = 0;
    char *rest = NULL;
    for (char *option = strtok_r(options.chars, " ", &rest); option; option = strtok_r(NULL, " ", &rest)) {
        char spaced[sizeof options.chars + 2];
        const size_t length = (size_t)snprintf(spaced, sizeof spaced, " %s ", option);
        if (strstr(seen->chars, spaced))
            continue;
        count++;
        if (adds && seen->length + length < sizeof seen->chars) {
            memcpy(seen->chars + seen->length, spaced, length + 1);
            seen->length += length;
        }
    }
    return count;
}

/* Greedy set cover: moves the program that adds most to the front, until none adds anything. */
static void keep_cover(const clqi_operation *operation, clqi_programs *programs)
{
    option_set seen = {0};
    size_t kept = 0;
    for (; kept < programs->count; kept++) {
        size_t best = kept;
        size_t most = 0;
        for (size_t i = kept; i < programs->count; i++) {
            const size_t added = count_new_options(operation, programs->indices[i], &seen, false);
            best = added > most ? i : best;
            most = added > most ? added : most;
        }
        if (most == 0 && kept > 0)
            break;
        const uint32_t index = programs->indices[best];
        programs->indices[best] = programs->indices[kept];
        programs->indices[kept] = index;
        count_new_options(operation, index, &seen, true);
    }
    programs->count = kept;
}

void clqi_programs_choose(const clqi_operation *operation, const clqi_variant *variant, bool takes_all,
                          clqi_programs *programs)
{
    programs->count = 0;
    for (uint32_t index = 0; programs->count < CLQI_MAX_PROGRAMS; index++) {
        clqi_case like = {0};
        if (!operation->program_case(index, &like))
            break;
        if (!variant->accepts || variant->accepts(like.parameters))
            programs->indices[programs->count++] = index;
    }
    if (!takes_all)
        keep_cover(operation, programs);
}
