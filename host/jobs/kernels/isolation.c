#include "jobs/kernels/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/options.h"
#include "ops/context.h"

enum {
    POLL_MILLISECONDS = 100,
    LARGEST_MESSAGE = 64 << 20,
    /* For a child to release its device, and for a killed one to go. */
    GRACE_MILLISECONDS = 3000,
};

typedef enum message_kind {
    OPENED,
    WARNING,
    PROGRESS,
    RESULT,
    ENDED,
} message_kind;

typedef struct header {
    uint64_t kind, bytes;
} header;

typedef struct step {
    uint64_t done, total;
    char item[256];
} step;

static void write_all(int pipe, const void *source, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = write(pipe, (const char *)source + done, bytes - done);
        if (count < 0 && errno != EINTR)
            _exit(EXIT_FAILURE);
        done += count > 0 ? (size_t)count : 0;
    }
}

static void send_message(const clqi_isolation *isolation, message_kind kind, const void *message, size_t bytes)
{
    write_all(isolation->pipe, &(header){kind, bytes}, sizeof(header));
    write_all(isolation->pipe, message, bytes);
}

void clqi_isolation_send(const clqi_isolation *isolation, const void *message, size_t bytes)
{
    send_message(isolation, RESULT, message, bytes);
}

static void send_warning(void *isolation, const char *message)
{
    send_message(isolation, WARNING, message, strlen(message) + 1);
}

static bool send_progress(void *isolation, const clq_progress *progress)
{
    step made = {progress->done, progress->total, ""};
    snprintf(made.item, sizeof made.item, "%s", progress->item);
    send_message(isolation, PROGRESS, &made, sizeof made);
    return true;
}

static _Noreturn void run_child(clqi_isolation *isolation, pid_t parent)
{
    /* The parent decides what Ctrl-C means, and the child must not outlive it. */
    signal(SIGINT, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    /* A crash is expected, so it should neither dump core nor run the caller's handlers. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        signal(faults[i], SIG_DFL);

    char index[16];
    snprintf(index, sizeof index, "%u", isolation->device.index);
    clq_context_options options = isolation->context;
    options.on_warning = isolation->has_device ? NULL : send_warning;
    options.user = isolation;
    if (isolation->has_device && isolation->device.kind != CLQ_DEVICE_REFERENCE)
        options.device = index;
    clq_context *context = NULL;
    clq_error outcome = {0};
    clq_status status = clq_context_create(&options, &context, &outcome);
    if (status == CLQ_OK) {
        send_message(isolation, OPENED, clq_context_device(context), sizeof(clq_device_info));
        clqi_context_swap_notifier(context, (clqi_notifier){send_warning, send_progress, isolation});
        status = isolation->work(isolation, context, &outcome);
    }
    outcome.status = status;
    send_message(isolation, ENDED, &outcome, sizeof outcome);
    clq_context_destroy(context);
    _exit(EXIT_SUCCESS);
}

/* The parent's side of one run. */
typedef struct watch {
    clqi_isolation *isolation;
    clqi_notifier notifier;
    step last;
    double silence;
    bool is_open;
    clq_error outcome;
} watch;

/* Waits a moment for bytes. Returns false once the run is over, with its ending or its outcome set. */
static bool read_some(watch *run, char *target, size_t bytes, size_t *done)
{
    clqi_isolation *isolation = run->isolation;
    const double start = clqi_now();
    if (poll(&(struct pollfd){isolation->pipe, POLLIN, 0}, 1, POLL_MILLISECONDS) > 0) {
        const ssize_t count = read(isolation->pipe, target + *done, bytes - *done);
        if (count == 0 || (count < 0 && errno != EINTR))
            isolation->ending = CLQI_CRASHED;
        *done += count > 0 ? (size_t)count : 0;
        run->silence = 0;
    } else {
        /* Time that the process spent suspended is not the driver's. */
        run->silence += fmin(clqi_now() - start, 1);
        if (run->silence > isolation->patience)
            isolation->ending = CLQI_HUNG;
        run->outcome.status =
            clqi_report_progress(&run->notifier, run->last.item, run->last.done, run->last.total, &run->outcome);
    }
    if (isolation->ending == CLQI_FINISHED && isolation->deadline > 0 && clqi_now() > isolation->deadline)
        isolation->ending = CLQI_OUT_OF_TIME;
    return isolation->ending == CLQI_FINISHED && run->outcome.status == CLQ_OK;
}

static bool read_all(watch *run, void *target, size_t bytes)
{
    for (size_t done = 0; done < bytes;)
        if (!read_some(run, target, bytes, &done))
            return false;
    return true;
}

static void deliver(watch *run, header head, const void *message)
{
    clqi_isolation *isolation = run->isolation;
    if (head.kind == OPENED && head.bytes == sizeof isolation->device) {
        memcpy(&isolation->device, message, head.bytes);
        run->is_open = isolation->has_device = true;
    } else if (head.kind == WARNING) {
        clqi_warn(&run->notifier, "%s", (const char *)message);
    } else if (head.kind == PROGRESS && head.bytes == sizeof run->last) {
        memcpy(&run->last, message, head.bytes);
        run->outcome.status =
            clqi_report_progress(&run->notifier, run->last.item, run->last.done, run->last.total, &run->outcome);
    } else if (head.kind == RESULT) {
        isolation->receive(isolation->user, message, head.bytes);
    } else if (head.kind == ENDED && head.bytes == sizeof run->outcome) {
        memcpy(&run->outcome, message, head.bytes);
    }
}

/* Returns whether the child said that it had ended. */
static bool listen_to_child(watch *run)
{
    header head;
    while (run->outcome.status == CLQ_OK && read_all(run, &head, sizeof head)) {
        void *message = head.bytes < LARGEST_MESSAGE ? calloc(head.bytes + 1, 1) : NULL;
        if (!message) {
            (void)CLQI_OUT_OF_MEMORY(&run->outcome);
            return false;
        }
        const bool is_whole = read_all(run, message, head.bytes);
        if (is_whole)
            deliver(run, head, message);
        free(message);
        if (!is_whole || head.kind == ENDED)
            return is_whole;
    }
    return false;
}

/* A child that is stuck inside the kernel's driver cannot even be killed, so no wait is without a limit. */
static bool reap(pid_t child, int *status)
{
    for (int waited = 0; waited < GRACE_MILLISECONDS; waited++) {
        if (waitpid(child, status, WNOHANG) != 0)
            return true;
        usleep(1000);
    }
    return false;
}

static void describe_ending(clqi_isolation *isolation, int status)
{
    const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (isolation->ending == CLQI_CRASHED &&
        (signal_number == SIGKILL || signal_number == SIGTERM || signal_number == SIGHUP || signal_number == SIGXCPU))
        isolation->ending = CLQI_KILLED;
    clqi_text *cause = &isolation->cause;
    if (isolation->ending == CLQI_KILLED)
        clqi_text_append(cause, "the process was ended from outside (%s), perhaps for lack of memory",
                         strsignal(signal_number));
    else if (isolation->ending == CLQI_CRASHED && signal_number)
        clqi_text_append(cause, "the driver crashed (%s)", strsignal(signal_number));
    else if (isolation->ending == CLQI_CRASHED)
        clqi_text_append(cause, "the driver ended the process (exit status %d)", WEXITSTATUS(status));
    else if (isolation->ending == CLQI_HUNG)
        clqi_text_append(cause, "the driver hung (no progress in %g s)", isolation->patience);
    else if (isolation->ending == CLQI_OUT_OF_TIME)
        clqi_text_append(cause, "time ran out");
}

static clq_status supervise(clqi_isolation *isolation, pid_t child, clq_error *error)
{
    watch run = {.isolation = isolation, .notifier = clqi_isolation_notifier(isolation)};
    int status = 0;
    const bool is_leaving = listen_to_child(&run) || isolation->ending == CLQI_CRASHED;
    if (!is_leaving || !reap(child, &status)) {
        kill(child, SIGKILL);
        reap(child, &status);
    }
    describe_ending(isolation, status);
    clqi_text_append(&isolation->item, "%s", run.last.item);
    if (run.outcome.status != CLQ_OK)
        return CLQI_FAIL(error, run.outcome.status, "%s", run.outcome.message);
    if (run.is_open || (isolation->has_device && isolation->ending == CLQI_OUT_OF_TIME))
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "%s before the device was open", isolation->cause.chars);
}

clq_status clqi_isolation_run(clqi_isolation *isolation, clq_error *error)
{
    isolation->ending = CLQI_FINISHED;
    isolation->cause = isolation->item = (clqi_text){0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return CLQI_FAIL(error, CLQ_IO_ERROR, "cannot make a pipe: %s", strerror(errno));
    /* A driver that calls exit() would print the buffered output a second time. */
    fflush(NULL);
    const pid_t parent = getpid(), child = fork();
    const int cause = errno;
    isolation->pipe = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0)
        run_child(isolation, parent);
    const clq_status status = child > 0
                                  ? supervise(isolation, child, error)
                                  : CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "cannot start a process: %s", strerror(cause));
    close(isolation->pipe);
    return status;
}

clq_status clqi_isolation_options(const clq_context_options *given, clq_context_options *options, clq_error *error)
{
    if (!clqi_can_fork_for_opencl())
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "this works in a forked child, so it must come before the process first uses OpenCL");
    return clqi_options_read(given, options, sizeof *options, error);
}

clqi_notifier clqi_isolation_notifier(const clqi_isolation *isolation)
{
    return (clqi_notifier){isolation->context.on_warning, isolation->context.on_progress, isolation->context.user};
}
