/* A layer over the real OpenCL driver that counts its traffic and plants a GPU driver's faults. These variables set it:
 *
 * MOCK_KERNEL   text in the source of the programs whose launches go wrong
 * MOCK_FAULT    how: crash, hang, kill, bad-access, skip, or late-crash, which needs an earlier launch of another
 * MOCK_DEVICES  a letter for each device, which makes it a GPU: g works, b is busy, and o offers only OpenCL C 1.1
 * MOCK_LOG      a file that gets the index of each device that is opened */
#ifndef CLQ_TESTS_MOCK_H
#define CLQ_TESTS_MOCK_H

#include <stdint.h>

/* A line for the shell that gives two devices, under the old and the new name of PoCL's. */
#define TWO_DEVICES "POCL_DEVICES='pthread pthread cpu cpu' "

typedef struct mock_counts {
    uint64_t waits; /* blocking reads and writes, and calls of clFinish() */
    uint64_t reads, launches;
    uint64_t read_bytes, written_bytes;
    uint64_t pinned_bytes; /* of both, from or to mapped memory */
    uint64_t overlaps;     /* uploads that came on another queue while a launch was held */
} mock_counts;

/* Returns the counts since the last call. */
mock_counts mock_take_counts(void);

/* Makes the next launch seem to run until another queue uploads something, or for ten seconds. */
void mock_hold_next_launch(void);

#endif
