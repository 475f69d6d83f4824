/* Running the clquant command. */
#ifndef CLQ_TESTS_COMMAND_H
#define CLQ_TESTS_COMMAND_H

#include <jansson.h>
#include <sys/types.h>

#include "support/files.h"

/* For a command line. $CLQ_TEST_DEVICE chooses the device. Without it the first takes the CPU, and the second takes the
 * reference, which needs no time to compile kernels. */
#define ON_DEVICE " --device ${CLQ_TEST_DEVICE:-cpu} "
#define ON_QUICK_DEVICE " --device ${CLQ_TEST_DEVICE:-reference} "

/* The texts last until the scratch folder is left. */
typedef struct command_result {
    int status; /* 128 + the signal, if one ended it */
    const char *out;
    const char *err;
    uint64_t peak_bytes; /* of resident memory */
} command_result;

/* The arguments are a printf format, and go through the shell: run_clquant("cast %s -o 'a b' >/dev/full", path). */
command_result run_clquant(const char *format, ...) CLQI_PRINTF(1);

/* Any shell line, in which $CLQUANT is the command: run_shell("ulimit -f 8; $CLQUANT cast ..."). */
command_result run_shell(const char *format, ...) CLQI_PRINTF(1);

/* The two halves of run_clquant(), for a test that signals the process. */
typedef struct running_command {
    pid_t pid;
    int out;
    int err;
} running_command;

running_command start_clquant(const char *format, ...) CLQI_PRINTF(1);
command_result finish_command(running_command command);

command_result check_command(command_result result, int status, const char *fragment, const char *file, int line);

/* These yield the result. `fragment` must be in stderr. */
#define assert_runs(...) check_command(run_clquant(__VA_ARGS__), 0, NULL, __FILE__, __LINE__)
#define assert_exits(status, fragment, ...) \
    check_command(run_clquant(__VA_ARGS__), (status), (fragment), __FILE__, __LINE__)

void check_contains(const char *text, const char *fragment, const char *file, int line);
#define assert_contains(text, fragment) check_contains((text), (fragment), __FILE__, __LINE__)

/* Fails the test unless `text` is JSON. Release it with json_decref(). */
json_t *parse_json(const char *text);

#endif
