/* cmocka, and assertions on statuses. */
#ifndef CLQ_TESTS_CHECK_H
#define CLQ_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "clquant/clquant.h"

/* The exit status that makes ctest report a whole program as skipped. */
#define EXIT_SKIPPED 77

/* cmocka's assertions jump away on failure, which the static analyzer cannot see. */
#ifdef __clang_analyzer__
#undef assert_non_null
#undef assert_true
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true(pointer)
#define fail() abort()
#endif

/* Pass this to the call under assert_ok() or assert_fails(). */
extern clq_error test_error;

void check_status(clq_status actual, clq_status expected, const char *fragment, const char *file, int line);

#define assert_ok(call) check_status((call), CLQ_OK, NULL, __FILE__, __LINE__)

/* The call gives `status`, with `fragment` in its message. */
#define assert_fails(call, status, fragment) check_status((call), (status), (fragment), __FILE__, __LINE__)

/* An OpenCL context that recomputes every result and takes any warning for a failure. `variant` and `simulate` may be
 * NULL. $CLQ_TEST_DEVICE chooses the device; it is the CPU otherwise. */
clq_context *open_device(const char *variant, const char *simulate);
clq_context *open_reference(void);

/* A cmocka group setup and teardown: every test's *state is one open_device(NULL, NULL). */
int open_shared_device(void **state);
int close_shared_device(void **state);

#endif
