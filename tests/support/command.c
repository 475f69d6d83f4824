#include "support/command.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static __attribute__((format(printf, 2, 0))) running_command start(const char *prefix, const char *format,
                                                                   va_list arguments)
{
    char line[8192];
    const int used = snprintf(line, sizeof line, "%s", prefix);
    assert_in_range(vsnprintf(line + used, sizeof line - (size_t)used, format, arguments), 0, sizeof line - used - 1);
    assert_int_equal(setenv("CLQUANT", CLQ_COMMAND, 1), 0);
    running_command command = {.out = memfd_create("out", MFD_CLOEXEC), .err = memfd_create("err", MFD_CLOEXEC)};
    assert_true(command.out >= 0 && command.err >= 0);
    command.pid = fork();
    assert_true(command.pid >= 0);
    if (command.pid == 0) {
        /* Tests that run in the background inherit an ignored SIGINT. */
        signal(SIGINT, SIG_DFL);
        if (dup2(command.out, STDOUT_FILENO) >= 0 && dup2(command.err, STDERR_FILENO) >= 0)
            execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        _exit(127);
    }
    return command;
}

static const char *collect(int descriptor)
{
    const off_t bytes = lseek(descriptor, 0, SEEK_END);
    assert_true(bytes >= 0);
    char *text = free_after_test(calloc((size_t)bytes + 1, 1));
    assert_int_equal(pread(descriptor, text, (size_t)bytes, 0), bytes);
    close(descriptor);
    return text;
}

command_result finish_command(running_command command)
{
    int status = 0;
    struct rusage usage;
    assert_int_equal(wait4(command.pid, &status, 0, &usage), command.pid);
    return (command_result){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = collect(command.out),
        .err = collect(command.err),
        .peak_bytes = (uint64_t)usage.ru_maxrss * 1024,
    };
}

/* Declares `command`, from the enclosing function's arguments. */
#define START(prefix, format)                                             \
    va_list arguments;                                                    \
    va_start(arguments, format);                                          \
    const running_command command = start((prefix), (format), arguments); \
    va_end(arguments)

running_command start_clquant(const char *format, ...)
{
    START("exec \"$CLQUANT\" ", format);
    return command;
}

command_result run_clquant(const char *format, ...)
{
    START("exec \"$CLQUANT\" ", format);
    return finish_command(command);
}

command_result run_shell(const char *format, ...)
{
    START("", format);
    return finish_command(command);
}

command_result check_command(command_result result, int status, const char *fragment, const char *file, int line)
{
    if (result.status != status || (fragment && !strstr(result.err, fragment))) {
        fprintf(stderr, "expected exit %d \"%s\", got %d:\n%s%s\n", status, fragment ? fragment : "", result.status,
                result.out, result.err);
        _fail(file, line);
    }
    return result;
}

void check_contains(const char *text, const char *fragment, const char *file, int line)
{
    if (text && strstr(text, fragment))
        return;
    fprintf(stderr, "expected \"%s\" in:\n%s\n", fragment, text ? text : "(nothing)");
    _fail(file, line);
}

json_t *parse_json(const char *text)
{
    json_error_t problem;
    json_t *value = json_loads(text, 0, &problem);
    if (!value)
        fail_msg("not JSON (%s): %s", problem.text, text);
    return value;
}
