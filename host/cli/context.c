/* The context of a command, and the signals that cancel its jobs. */
#include <signal.h>
#include <stdatomic.h>

#include "cli/call.h"
#include "cli/team.h"

static atomic_bool interrupted;

static void note_signal(int number)
{
    (void)number;
    interrupted = true;
}

void cli_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        /* A signal that is ignored, as under nohup, stays ignored. */
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

bool cli_interrupted(void)
{
    return interrupted;
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    cli_warn("%s", message);
}

clq_context_options cli_context_options(cli_call *call)
{
    return *CLQ_CONTEXT_OPTIONS(.device = cli_text(call, "device"), .variant = cli_text(call, "variant"),
                                .verify = call->verify, .on_warning = print_warning, .on_progress = cli_progress_update,
                                .user = call, .local_rank = cli_team_local_rank());
}

clq_status cli_context(cli_call *call, clq_context **context, clq_error *error)
{
    const clq_context_options options = cli_context_options(call);
    const clq_status status = call->context ? CLQ_OK : clq_context_create(&options, &call->context, error);
    *context = call->context;
    return status;
}
