/* A team of threads stands in for MPI's processes. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/calibration.h"
#include "support/files.h"

enum {
    MEMBERS = 3,
};

static pthread_barrier_t barrier;
static void *sent;

typedef struct member {
    clq_team team;
    clq_context *context;
    clq_dataset *dataset;
    clq_calibrator *calibrator;
    clq_error error;
} member;

static bool broadcast(void *user, uint32_t root, void *data, uint64_t bytes)
{
    const member *self = user;
    if (self->team.rank == root)
        sent = data;
    pthread_barrier_wait(&barrier);
    if (self->team.rank != root)
        memcpy(data, sent, bytes);
    pthread_barrier_wait(&barrier);
    return true;
}

static void *take_part(void *argument)
{
    member *self = argument;
    self->error.status = clq_calibrator_observe_dataset(self->calibrator, self->dataset, &self->team, &self->error);
    return NULL;
}

static member join(uint32_t rank, const char *folder)
{
    member joined = {.team = {.rank = rank, .count = MEMBERS, .broadcast = broadcast}, .context = open_reference()};
    joined.calibrator = make_calibrator(joined.context, 0);
    assert_ok(clq_dataset_open(joined.context, &folder, 1, NULL, &joined.dataset, &test_error));
    return joined;
}

static void leave(member *self)
{
    clq_calibrator_destroy(self->calibrator);
    clq_dataset_close(self->dataset);
    clq_context_destroy(self->context);
}

static void run_together(member *members)
{
    pthread_t threads[MEMBERS];
    pthread_barrier_init(&barrier, NULL, MEMBERS);
    for (size_t i = 0; i < MEMBERS; i++) {
        members[i].team.user = &members[i];
        assert_int_equal(pthread_create(&threads[i], NULL, take_part, &members[i]), 0);
    }
    for (size_t i = 0; i < MEMBERS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

/* Each has a tensor that no other has. */
static void write_samples(const char *folder, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char path[64], name[32];
        snprintf(path, sizeof path, "%s/%zu.safetensors", folder, i);
        snprintf(name, sizeof name, "only.%zu", i);
        const test_tensor tensors[] = {{"common", "F32", 1, {1 + 300 * i}, NULL, 0}, {name, "BF16", 1, {50}, NULL, 0}};
        write_safetensors(path, tensors, 2);
    }
}

static void every_member_ends_with_the_whole_state(void **state)
{
    (void)state;
    for (size_t count = 2; count < 10; count += 5) {
        write_samples("s", count);
        member alone = join(0, "s"), members[] = {join(0, "s"), join(1, "s"), join(2, "s")};
        assert_ok(clq_calibrator_observe_dataset(alone.calibrator, alone.dataset, NULL, &test_error));
        assert_int_equal(clq_calibrator_find(alone.calibrator, "common")->count, count + 150 * count * (count - 1));
        run_together(members);
        for (size_t i = 0; i < MEMBERS; i++) {
            assert_int_equal(members[i].error.status, CLQ_OK);
            assert_same_state(members[i].calibrator, alone.calibrator);
            leave(&members[i]);
        }
        leave(&alone);
    }
}

static void assert_all_fail(member *members, const char *fragment)
{
    run_together(members);
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_int_not_equal(members[i].error.status, CLQ_OK);
        assert_non_null(strstr(members[i].error.message, fragment));
        assert_null(clq_calibrator_at(members[i].calibrator, 0));
        leave(&members[i]);
    }
}

static void one_failure_reaches_every_member(void **state)
{
    (void)state;
    write_samples("s", 6);
    write_samples("other", 5);
    assert_all_fail((member[]){join(0, "s"), join(1, "s"), join(2, "other")}, "rank 2 finds other samples");
    member members[] = {join(0, "s"), join(1, "s"), join(2, "s")};
    assert_int_equal(unlink("s/4.safetensors"), 0);
    assert_all_fail(members, "rank 1: s/4.safetensors");
}

static bool cancel_once_started(void *user, const clq_progress *progress)
{
    (void)user;
    return progress->done == 0;
}

static void a_cancelled_observation_adds_nothing(void **state)
{
    (void)state;
    write_samples("s", 6);
    member alone = join(0, "s");
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .on_progress = cancel_once_started),
                                 &context, &test_error));
    clq_calibrator *calibrator = make_calibrator(context, 0);
    assert_fails(clq_calibrator_observe_dataset(calibrator, alone.dataset, NULL, &test_error), CLQ_CANCELLED,
                 "cancelled");
    assert_null(clq_calibrator_at(calibrator, 0));
    clq_calibrator_destroy(calibrator);
    clq_context_destroy(context);
    leave(&alone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_member_ends_with_the_whole_state),
        scratch_test(one_failure_reaches_every_member),
        scratch_test(a_cancelled_observation_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
