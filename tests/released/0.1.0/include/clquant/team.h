/* Sharing one job between processes. The library has no protocol of its own: the caller lends it a broadcast, such as
 * MPI_Bcast. Every member makes the same call with the same arguments, and all get the same status. */
#ifndef CLQUANT_TEAM_H
#define CLQUANT_TEAM_H

#include "clquant/status.h"

typedef struct clq_team {
    uint32_t rank; /* of this process, below `count` */
    uint32_t count;
    /* Copies `bytes` at `data` from the member `root` to all others, on the calling thread. False if it failed. */
    bool (*broadcast)(void *user, uint32_t root, void *data, uint64_t bytes);
    void *user;
} clq_team;

#endif
