/* Makes every call of the API, through the header beside it. The other files here are its output.
 * None of them may ever change. */
#include "heapledger.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *sessions[200];
static char *volatile arena;
static void *volatile last;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void serve(int request)
{
    heapledger_root_enter("request");
    heapledger_tag_push("tenant", request % 4 == 0 ? "acme" : "globex");
    sessions[request] = malloc(1000);
    heapledger_tag_pop();
    heapledger_root_leave();
}

static void *lose(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 5; i++)
        last = malloc(4000);
    last = NULL;
    return unused;
}

static void carve(void)
{
    arena = malloc(1024);
    heapledger_pool_alloc("nodes", arena, 512);
    heapledger_pool_clear("nodes");
    for (size_t i = 0; i < 4; i++)
        heapledger_pool_alloc("nodes", arena + 64 * i, 64);
    heapledger_pool_free("nodes", arena);
}

static int count(const void *bytes, size_t size, void *total)
{
    *(size_t *)total += size;
    return bytes == NULL;
}

int main(void)
{
    if (getenv("HEAPLEDGER_ACTIVE") != NULL)
        heapledger_start();
    heapledger_code_add(&sessions[0], 8, "function");
    heapledger_code_move(&sessions[0], &sessions[1]);
    heapledger_code_remove(&sessions[1]);
    carve();
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, lose, NULL);
    for (int i = 0; i < 200; i++) {
        serve(i);
        for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
            continue;
        usleep(6000);
    }
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    if (getenv("HEAPLEDGER_ACTIVE") != NULL) {
        heapledger_stop();
        last = malloc(77);
        heapledger_resume();
    }
    struct heapledger_stats stats = {0};
    size_t fetched = 0;
    int failures = (heapledger_stats(&stats, sizeof stats) != 0) + (heapledger_dump() != 0) +
                   (heapledger_fetch(count, &fetched) != 0);
    dprintf(1, "%d %d %d %lu\n", heapledger_present(), failures, fetched > 0, stats.live_bytes);
    return (int)read(0, &fetched, 1);
}
