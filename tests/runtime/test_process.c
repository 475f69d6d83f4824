/* Living in someone else's process. Each scene runs in a child, so that it is the first there to use OpenCL. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "ops/context.h"
#include "support/files.h"

/* cmocka's assertions would carry on with the next test inside the child. */
#define require(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

static _Thread_local clq_error error;

_Noreturn static void give_up(const char *condition, int line)
{
    fprintf(stderr, "line %d: not true: %s (last error: %s)\n", line, condition, error.message);
    _exit(1);
}

static pid_t start(void (*scene)(void))
{
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        alarm(600);
        scene();
        _exit(0);
    }
    return child;
}

static bool succeeds(pid_t child)
{
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static clq_context *open_context(const char *device)
{
    clq_context *context = NULL;
    require(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = device), &context, &error) == CLQ_OK);
    return context;
}

static clq_status copy_text(clq_context *context)
{
    char source[] = "the same bits everywhere";
    char target[sizeof source] = "";
    const clq_status status = clq_copy(context, &(clq_tensor){CLQ_U8, 1, {sizeof source}, .data = source},
                                       &(clq_tensor){CLQ_U8, 1, {sizeof source}, .data = target}, &error);
    require(status != CLQ_OK || strcmp(source, target) == 0);
    return status;
}

static void use_the_cpu(void)
{
    clq_context *context = open_context("cpu");
    require(copy_text(context) == CLQ_OK);
    require(strcmp(clq_context_last_variant(context, "copy"), "copy.streaming_run") == 0);
    clq_context_destroy(context);
}

static void use_an_empty_cache(void)
{
    char *folder = realpath(".", NULL);
    require(folder && setenv("POCL_CACHE_DIR", folder, 1) == 0);
    free(folder);
}

static void use_the_cpu_cold(void)
{
    use_an_empty_cache();
    use_the_cpu();
}

static void sixteen_processes_share_an_empty_cache(void **state)
{
    (void)state;
    pid_t children[16];
    size_t successes = 0;
    for (size_t i = 0; i < CLQI_COUNT(children); i++)
        children[i] = start(use_the_cpu_cold);
    for (size_t i = 0; i < CLQI_COUNT(children); i++)
        successes += succeeds(children[i]);
    assert_int_equal(successes, CLQI_COUNT(children));
    assert_true(count_entries(".") > 0);
}

static void keep_warning(void *user, const char *message)
{
    clqi_text_append(user, "%s", message);
}

static void have_no_driver(void)
{
    clqi_text warnings = {0};
    clq_context *context = NULL;
    size_t count = 1;
    setenv("OCL_ICD_VENDORS", "./", 1);
    require(clq_devices_list(NULL, 0, &count, &error) == CLQ_OK && count == 0);
    require(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu"), &context, &error) == CLQ_NO_DEVICE);
    require(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cuda"), &context, &error) == CLQ_INVALID_ARGUMENT);
    require(clq_context_create(CLQ_CONTEXT_OPTIONS(.on_warning = keep_warning, .user = &warnings), &context, &error) ==
            CLQ_OK);
    require(strstr(warnings.chars, "pocl-opencl-icd"));
    require(copy_text(context) == CLQ_OK);
    require(strcmp(clq_context_last_variant(context, "copy"), "reference") == 0);
    clq_context_destroy(context);
}

static void no_driver_means_a_warning_and_the_reference(void **state)
{
    (void)state;
    assert_true(succeeds(start(have_no_driver)));
}

static clq_context *inherited;

static void be_the_forked_child(void)
{
    clq_context *fresh = NULL;
    alarm(10);
    require(copy_text(inherited) == CLQ_DEVICE_ERROR && strstr(error.message, "forked"));
    require(clq_context_create(NULL, &fresh, &error) == CLQ_DEVICE_ERROR && strstr(error.message, "spawn"));
    clq_context_destroy(inherited);
    require(copy_text(open_context("reference")) == CLQ_OK);
}

static void fork_after_use(void)
{
    inherited = open_context("cpu");
    require(copy_text(inherited) == CLQ_OK);
    require(succeeds(start(be_the_forked_child)));
    require(copy_text(inherited) == CLQ_OK);
}

static void a_forked_child_gets_an_error_not_a_hang(void **state)
{
    (void)state;
    assert_true(succeeds(start(fork_after_use)));
}

static void own_handler(int number)
{
    _exit(number);
}

static void compile_with_handlers(void)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGSEGV, SIGFPE, SIGUSR1};
    struct sigaction before[32] = {0};
    for (size_t i = 0; i < CLQI_COUNT(handled); i++)
        signal(handled[i], own_handler);
    for (int number = 1; number < 32; number++)
        sigaction(number, NULL, &before[number]);
    use_the_cpu_cold();
    for (int number = 1; number < 32; number++) {
        struct sigaction now;
        require(sigaction(number, NULL, &now) == 0 && now.sa_handler == before[number].sa_handler);
    }
}

static void signal_handlers_are_unchanged(void **state)
{
    (void)state;
    assert_true(succeeds(start(compile_with_handlers)));
}

static void *use_the_cpu_on_a_thread(void *unused)
{
    use_the_cpu();
    return unused;
}

static void start_on_many_threads(void)
{
    pthread_t threads[4];
    for (size_t i = 0; i < CLQI_COUNT(threads); i++)
        require(pthread_create(&threads[i], NULL, use_the_cpu_on_a_thread, NULL) == 0);
    for (size_t i = 0; i < CLQI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void threads_may_all_be_first(void **state)
{
    (void)state;
    assert_true(succeeds(start(start_on_many_threads)));
}

static void keep_own_cores(void)
{
    cpu_set_t before;
    cpu_set_t after;
    require(sched_getaffinity(0, sizeof before, &before) == 0);
    use_the_cpu();
    require(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
}

static void stay_on_one_core(void)
{
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    CPU_SET(sched_getcpu(), &allowed);
    require(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    use_the_cpu();
    DIR *threads = opendir("/proc/self/task");
    require(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        cpu_set_t cores;
        require(sched_getaffinity(atoi(entry->d_name), sizeof cores, &cores) == 0 && CPU_EQUAL(&cores, &allowed));
    }
    closedir(threads);
}

static void the_callers_choice_of_cores_is_kept(void **state)
{
    (void)state;
    assert_true(succeeds(start(keep_own_cores)));
    assert_true(succeeds(start(stay_on_one_core)));
}

static void use_two_devices(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 1);
    size_t count = 0;
    require(clq_devices_list(NULL, 0, &count, &error) == CLQ_OK && count >= 2);
    clq_context *all = open_context("all");
    require(clqi_context_device_count(all) == count);
    clq_context_destroy(all);

    clq_context *context = open_context("1,0");
    clq_context *sibling = NULL;
    for (size_t device = 0; device < 2; device++) {
        require(clqi_context_open_sibling(context, device, &sibling, &error) == CLQ_OK);
        require(clq_context_device(sibling)->index == 1 - device && copy_text(sibling) == CLQ_OK);
        clq_context_destroy(sibling);
    }
    require(clqi_context_open_sibling(context, 2, &sibling, &error) == CLQ_INVALID_ARGUMENT);
    clq_context_destroy(context);
}

static void a_list_opens_each_device(void **state)
{
    (void)state;
    assert_true(succeeds(start(use_two_devices)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(sixteen_processes_share_an_empty_cache),
        scratch_test(no_driver_means_a_warning_and_the_reference),
        scratch_test(a_forked_child_gets_an_error_not_a_hang),
        scratch_test(signal_handlers_are_unchanged),
        scratch_test(threads_may_all_be_first),
        scratch_test(the_callers_choice_of_cores_is_kept),
        scratch_test(a_list_opens_each_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
