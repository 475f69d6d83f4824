#include "cli/python.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/call.h"

enum {
    MESSAGES = 3, /* the child's descriptor for them */
    POLL_MILLISECONDS = 100,
    EXIT_NO_PACKAGE = 127,
};

/* pip installs this beside the command, and writes the right interpreter into it. */
static const char launcher[] = "clquant-python";

/* The current folder is taken off the path, so that a model's folder cannot bring code along. */
static const char program[] = "import sys\n"
                              "sys.path[:] = filter(None, sys.path)\n"
                              "import importlib.util\n"
                              "package = importlib.util.find_spec('clquant')\n"
                              "if not package or not package.origin: sys.exit(127)\n"
                              "if not importlib.util.find_spec('clquant._command'): sys.exit(127)\n"
                              "from clquant._command import main\n"
                              "main()\n";

static json_t *given_number(const cli_call *call, const char *option)
{
    const uint64_t value = cli_unsigned(call, option, 0);
    return cli_given(call, option) ? json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value) : json_null();
}

json_t *cli_python_data(const cli_call *call, const char *data)
{
    return json_pack("{so so so so}", "data", cli_python_text(data), "samples", given_number(call, "samples"),
                     "sample_length", given_number(call, "sample-length"), "seed", given_number(call, "seed"));
}

json_t *cli_python_text(const char *text)
{
    return text ? json_string(text) : json_null();
}

json_t *cli_python_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; texts && *texts; texts++)
        cli_json_append(&list, cli_python_text(*texts));
    return list;
}

void cli_warn_once(void *user, const char *message)
{
    static json_t *seen;
    (void)user;
    seen = seen ? seen : json_object();
    if (!json_object_get(seen, message))
        cli_warn("%s", message);
    json_object_set_new_nocheck(seen, message, json_true());
}

/* Turns a program's path into that of the launcher beside it, if there is one. */
static bool has_launcher(char path[PATH_MAX])
{
    char *slash = strrchr(path, '/');
    if (slash)
        memcpy(slash + 1, launcher, sizeof launcher);
    return slash && access(path, X_OK) == 0;
}

/* An empty path if the launcher is not there. A wheel that bundles libraries keeps the command elsewhere, and starts it
 * from a script beside the launcher. */
static void find_launcher(char path[PATH_MAX])
{
    const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof launcher);
    path[length > 0 ? length : 0] = '\0';
    if (has_launcher(path))
        return;
    const bool has_script = strchr(program_invocation_name, '/') && realpath(program_invocation_name, path);
    if (!has_script || strlen(path) >= PATH_MAX - sizeof launcher || !has_launcher(path))
        path[0] = '\0';
}

static pid_t start(const char *request, int messages)
{
    char path[PATH_MAX];
    find_launcher(path);
    const char *chosen = getenv("CLQUANT_PYTHON");
    const bool is_chosen = chosen && *chosen;
    const char *python = is_chosen ? chosen : "python3";
    const pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    /* A killed command must not leave its job running. Results alone go to standard output. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && dup2(messages, MESSAGES) == MESSAGES &&
        dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
        if (path[0] && !is_chosen)
            execl(path, path, request, (char *)NULL);
        else
            execlp(python, python, "-c", program, request, (char *)NULL);
    }
    _exit(EXIT_NO_PACKAGE);
}

/* Gives a message that ends the work back, and releases any other. */
static json_t *show(cli_call *call, json_t *message)
{
    if (json_object_get(message, "result") || json_object_get(message, "error"))
        return message;
    const char *text = NULL;
    json_int_t done = 0, total = 0;
    int counts_tokens = 0;
    if (json_unpack(message, "{ss}", "warning", &text) == 0) {
        cli_warn_once(NULL, text);
    } else if (json_unpack(message, "{ss sI sI sb}", "item", &text, "done", &done, "total", &total, "counts_tokens",
                           &counts_tokens) == 0) {
        cli_progress_unit(counts_tokens ? "tokens" : NULL);
        (void)cli_progress_update(call, &(clq_progress){text, (uint64_t)done, (uint64_t)total});
    }
    json_decref(message);
    return NULL;
}

/* The last message, or NULL if the child ends without one or the command is interrupted. */
static json_t *listen_to(cli_call *call, FILE *messages)
{
    json_t *last = NULL;
    char *line = NULL;
    size_t capacity = 0;
    while (!last && !cli_interrupted()) {
        if (poll(&(struct pollfd){.fd = fileno(messages), .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
            continue;
        if (getline(&line, &capacity, messages) < 0)
            break;
        last = show(call, json_loads(line, 0, NULL));
    }
    free(line);
    return last;
}

static clq_status explain(const json_t *last, int ending, clq_error *error)
{
    const char *message = json_string_value(json_object_get(last, "error"));
    if (message)
        return CLI_FAIL(error, (clq_status)json_integer_value(json_object_get(last, "status")), "%s", message);
    if (cli_interrupted())
        return CLI_FAIL(error, CLQ_CANCELLED, "interrupted");
    if (WIFSIGNALED(ending))
        return CLI_FAIL(error, CLQ_CANCELLED, "the Python process was ended by signal %d%s", WTERMSIG(ending),
                        WTERMSIG(ending) == SIGKILL ? ", perhaps for lack of memory" : "");
    if (WEXITSTATUS(ending) == EXIT_NO_PACKAGE)
        return CLI_FAIL(error, CLQ_UNSUPPORTED,
                        "this runs the model, which needs clquant's Python package: pip install "
                        "'clquant[transformers]'. Then use the clquant that pip installs, or set CLQUANT_PYTHON to "
                        "that environment's python");
    return CLI_FAIL(error, CLQ_UNSUPPORTED, "the Python process failed, as it says above");
}

static clq_status converse(cli_call *call, const char *request, json_t **result, clq_error *error)
{
    int ends[2];
    if (pipe(ends) != 0)
        return CLI_FAIL(error, CLQ_IO_ERROR, "cannot start Python: %s", strerror(errno));
    (void)fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    FILE *messages = fdopen(ends[0], "r");
    const pid_t child = messages ? start(request, ends[1]) : -1;
    const int cause = errno;
    close(ends[1]);
    json_t *last = NULL;
    int ending = 0;
    if (child > 0) {
        /* With a buffer, poll() would not see the lines that wait in it. */
        (void)setvbuf(messages, NULL, _IONBF, 0);
        last = listen_to(call, messages);
        if (!last && cli_interrupted())
            kill(child, SIGKILL);
        waitpid(child, &ending, 0);
    }
    (void)(messages ? fclose(messages) : close(ends[0]));
    cli_progress_unit(NULL);
    if (child < 0)
        return CLI_FAIL(error, CLQ_IO_ERROR, "cannot start Python: %s", strerror(cause));
    *result = json_incref(json_object_get(last, "result"));
    const clq_status status = *result ? CLQ_OK : explain(last, ending, error);
    json_decref(last);
    return status;
}

clq_status cli_python_run(cli_call *call, const char *task, json_t *request, json_t **result, clq_error *error)
{
    static const char *const verify_names[] = {"sample", "off", "sample", "all"};
    const char *device = cli_given(call, "device") ? cli_text(call, "device") : "auto";
    json_t *common = json_pack("{ss ss s{ss ss ss?}}", "task", task, "version", clq_version(), "context", "device",
                               device, "verify", verify_names[call->verify], "variant", cli_text(call, "variant"));
    char *text = json_object_update(request, common) == 0 ? json_dumps(request, JSON_ENSURE_ASCII) : NULL;
    json_decref(common);
    json_decref(request);
    *result = NULL;
    if (!text)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "the paths and names of this command must be UTF-8");
    const clq_status status = converse(call, text, result, error);
    free(text);
    return status;
}
