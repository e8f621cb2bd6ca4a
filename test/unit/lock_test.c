/* Waiting for a lock, and the check of the lock order. */
#include "unit.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Nests two locks in a child, twice over, and tells whether an assertion killed it. */
static bool nesting_fails(enum lock_rank outer, enum lock_rank inner)
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGILL, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        close(STDERR_FILENO);
        struct lock locks[2] = {0};
        for (int round = 0; round < 2; round++) {
            lock_take(&locks[0], outer);
            lock_take(&locks[1], inner);
            lock_release(&locks[1]);
            ASSERT(lock_is_held(outer) && !lock_is_held(inner));
            lock_release(&locks[0]);
        }
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status != 0;
}

TEST(only_a_checking_build_stops_at_locks_taken_out_of_order)
{
    assert_false(nesting_fails(LOCK_SHARD, LOCK_ARENA));
    assert_int_equal(nesting_fails(LOCK_ARENA, LOCK_SHARD), CHECKING);
    assert_int_equal(nesting_fails(LOCK_SHARD, LOCK_SHARD), CHECKING);
}

static struct lock contended;
static unsigned entries;

static void *enter_once(void *unused)
{
    lock_take(&contended, LOCK_SHARD);
    entries++;
    lock_release(&contended);
    return unused;
}

TEST(threads_that_sleep_on_a_lock_all_get_their_turn)
{
    pthread_t threads[20];
    assert_int_equal(pthread_create(&threads[0], NULL, enter_once, NULL), 0);
    lock_take(&contended, LOCK_SHARD);
    for (size_t i = 1; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, enter_once, NULL), 0);
    while (!LOAD(&contended.has_sleepers))
        os_sleep(MILLISECOND);
    assert_in_range(entries, 0, 1);
    lock_release(&contended);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(entries, COUNT_OF(threads));
}
