/* Which of a variant's programs to test, when each costs a second to compile. */
#ifndef CLQI_DISPATCH_COVERAGE_H
#define CLQI_DISPATCH_COVERAGE_H

#include "dispatch/operation.h"

enum {
    CLQI_MAX_PROGRAMS = 1024,
};

/* Indices for program_case(). */
typedef struct clqi_programs {
    uint32_t indices[CLQI_MAX_PROGRAMS];
    size_t count;
} clqi_programs;

/* Lists the program cases that the variant accepts: all of them, or a few that together use every build option. */
void clqi_programs_choose(const clqi_operation *operation, const clqi_variant *variant, bool takes_all,
                          clqi_programs *programs);

#endif
