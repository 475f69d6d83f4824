/* Makes the library's allocations, file operations, thread starts and OpenCL calls fail, and counts what it holds. */
#ifndef CLQ_TESTS_INJECTION_H
#define CLQ_TESTS_INJECTION_H

#include "base/text.h"

/* Call it first. Jansson allocates for the library, so this takes in its allocations too. */
void injection_start(void);

/* Fails call number `number`, counted from now; and if `persists`, every later call of the same family. */
void injection_arm(uint64_t number, bool persists);

/* Returns the name of the call that was failed; NULL if there were not that many. */
const char *injection_disarm(void);

/* Whether to track what is acquired from now on. A test's own memory is not the library's. */
void injection_watch(bool is_on);

/* Describes what is still held, and forgets it. The text is empty if nothing is. It waits that long for the driver's
 * threads, which may free a buffer's memory a moment after its release. */
clqi_text injection_take_leaks(int milliseconds);

#endif
