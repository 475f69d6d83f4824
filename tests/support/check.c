#include "support/check.h"

#include <string.h>

clq_error test_error;

void check_status(clq_status actual, clq_status expected, const char *fragment, const char *file, int line)
{
    if (actual == expected && (!fragment || (test_error.status == actual && strstr(test_error.message, fragment))))
        return;
    print_error("expected status %d \"%s\", got %d \"%s\"\n", expected, fragment ? fragment : "", actual,
                actual == CLQ_OK ? "" : test_error.message);
    _fail(file, line);
}

static void fail_on_warning(void *user, const char *message)
{
    (void)user;
    fail_msg("unexpected warning: %s", message);
}

clq_context *open_device(const char *variant, const char *simulate)
{
    const char *device = getenv("CLQ_TEST_DEVICE");
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = device ? device : "cpu", .variant = variant,
                                                     .verify = CLQ_VERIFY_ALL, .on_warning = fail_on_warning,
                                                     .simulate = simulate),
                                 &context, &test_error));
    return context;
}

clq_context *open_reference(void)
{
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &context, &test_error));
    return context;
}

int open_shared_device(void **state)
{
    *state = open_device(NULL, NULL);
    return 0;
}

int close_shared_device(void **state)
{
    clq_context_destroy(*state);
    return 0;
}
