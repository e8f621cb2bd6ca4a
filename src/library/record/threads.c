#include "library/record/threads.h"

#include "common/base/os.h"
#include "common/ledger/contexts.h"
#include "library/api/label_sets.h"
#include "library/process/start.h"
#include "library/record/host.h"
#include "library/record/warn.h"
#include "library/time/engine.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>

/* Each name has sites of its own, so a name for every request would fill the ledger. */
enum { MOST_NAMES = 1024, NAME_SLOTS = 2 * MOST_NAMES, NAME_SIZE = 16 };
static const char OTHER_NAMES[] = "[other]";

static void sweep(struct threads *threads)
{
    uint32_t alive = 0;
    for (struct thread *thread = LOAD(&threads->all); thread != NULL; thread = thread->next) {
        if (thread->id == 0 || OS_CALL(tgkill, host.pid, thread->id, 0) != -ESRCH) {
            alive++;
            continue;
        }
        thread->id = 0;
        thread->next_spare = threads->spare;
        threads->spare = thread;
    }
    threads->count_to_sweep_at = alive + alive / 4;
}

static struct thread *create(struct threads *threads)
{
    /* The parts that did fit could never be returned. */
    if (!budget_has(&host.ledger.budget,
                    sizeof(struct thread) + walker_size(&host.unwinder) + OS_PAGE))
        return NULL;
    struct thread *thread = arena_take(&host.arena, sizeof *thread);
    if (thread == NULL || !sites_init(&thread->sites, &host.arena) ||
        !walker_init(&thread->walker, &host.unwinder, &host.arena))
        return NULL;
    thread->next = LOAD(&threads->all);
    RELEASE(&threads->all, thread);
    STORE(&host.ledger.view.header->level.threads, ++threads->count);
    return thread;
}

static struct thread *acquire(struct threads *threads)
{
    /* A vfork child borrows its parent's thread, which outlives it. */
    uint32_t id = OS_CALL(getpid) == host.pid ? (uint32_t)OS_CALL(gettid) : 0;
    lock_take(&threads->lock, LOCK_THREADS);
    if (threads->spare == NULL && threads->count >= threads->count_to_sweep_at)
        sweep(threads);
    struct thread *thread = threads->spare;
    if (thread != NULL)
        threads->spare = thread->next_spare;
    else
        thread = create(threads);
    if (thread != NULL)
        thread->id = id;
    lock_release(&threads->lock);
    if (thread != NULL) {
        thread->last_block = 0;
        walker_adopt(&thread->walker);
    }
    return thread;
}

static bool admit_name(struct threads *threads, uint64_t hash)
{
    lock_take(&threads->lock, LOCK_THREADS);
    if (threads->name_hashes == NULL)
        threads->name_hashes = arena_take(&host.arena, NAME_SLOTS * sizeof hash);
    bool admitted = false;
    for (uint64_t at = hash >> 32; threads->name_hashes != NULL; at++) {
        uint64_t *slot = &threads->name_hashes[at % NAME_SLOTS];
        if (*slot == 0 && threads->name_count < MOST_NAMES) {
            *slot = hash;
            threads->name_count++;
        }
        admitted = *slot == hash;
        if (admitted || *slot == 0)
            break;
    }
    lock_release(&threads->lock);
    return admitted;
}

static void read_name(struct thread *thread)
{
    char name[NAME_SIZE] = {0};
    OS_CALL(prctl, PR_GET_NAME, name);
    uint64_t hash = hash_bytes(name, strlen(name)) | 1;
    if (hash == thread->name_hash)
        return;
    bool admitted = admit_name(&host.threads, hash);
    thread->name = contexts_text(&host.ledger, admitted ? name : OTHER_NAMES);
    thread->name_hash = admitted ? hash : 0;
}

static void take_labels(struct thread *thread)
{
    thread->labels = local.tags.labels;
    thread->salt = hash_step(hash_step(thread->name_hash, LOAD(&thread->share.round)),
                             scopes_at(thread->labels)->hash);
    if (gate.queue_threads != NULL)
        engines_adopt_thread();
}

void threads_relabel(void)
{
    uint32_t pass = local.pass;
    if (gate.header == NULL)
        return;
    if (local.life != host.life || local.thread == NULL) {
        /* Time samples need the labels too, even if the thread never allocates. */
        if (gate.queue_threads != NULL && pass != PASS_RECORDING)
            threads_enter(true);
        return;
    }
    if (pass == PASS_RECORDING) {
        local.thread->attention--;
        return;
    }
    host_heed(PASS_RECORDING);
    take_labels(local.thread);
    host_heed(pass);
}

void threads_catch_up(struct thread *thread)
{
    thread->attention = ACQUIRE(&host.ledger.view.header->attention);
    read_name(thread);
    uint32_t round = ACQUIRE(&host.ledger.view.header->round);
    if (round != LOAD(&thread->share.round))
        level_enter_round(&thread->share, round);
    take_labels(thread);
    warn_for_dumper(host.ledger.view.header);
}

struct thread *threads_enter(bool freeing)
{
    uint32_t pass = local.pass;
    if (pass == PASS_RECORDING) {
        if (gate.header != NULL)
            ledger_count_loss(&host.ledger, LOSS_REENTRY);
        return NULL;
    }
    if (pass == PASS_IGNORING && !freeing)
        return NULL;
    host_heed(PASS_RECORDING);
    uint32_t generation = start_once();
    if (local.life != host.life || local.thread == NULL) {
        local.thread = gate.header != NULL ? acquire(&host.threads) : NULL;
        local.life = host.life;
    }
    if (local.thread != NULL) {
        walker_refresh(&local.thread->walker);
        threads_catch_up(local.thread);
        pass = pass == PASS_IGNORING ? pass : generation;
    } else if (gate.header != NULL) {
        ledger_count_loss(&host.ledger, LOSS_THREAD);
    }
    host_heed(pass);
    return local.thread;
}

static void note_renaming(void)
{
    if (gate.header != NULL)
        host_next_generation();
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    int result = NEXT(pthread_setname_np)(thread, name);
    note_renaming();
    return result;
}

EXPORT int prctl(int option, ...)
{
    unsigned long values[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    int result = NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
    if (option == PR_SET_NAME)
        note_renaming();
    return result;
}
