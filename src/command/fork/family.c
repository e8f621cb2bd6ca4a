#include "command/fork/family.h"

#include "command/fork/ancestor_files.h"
#include "command/symbol/host_code.h"

#include <fcntl.h>
#include <search.h>
#include <sys/queue.h>
#include <unistd.h>

/* How long a pin waits for a child that has not come, which may have been killed or may be unable
 * to reach the dumper. The second is shorter, as it can hold up the dumper's end. */
#define PATIENCE (30 * SECOND)
#define PATIENCE_AFTER_END (3 * SECOND)

/* What is known of one slot of a ledger's table of pins. */
struct pin_use {
    uint32_t children; /* members that name the slot */
    bool must_stay;    /* for a child that is yet to be recovered */
    uint32_t epoch;    /* these two are as they have been seen since `since`, with no child */
    uint32_t holders;
    uint64_t since;
};

struct family_member {
    uint64_t key; /* first, for compare_keys */
    struct ledger_lineage lineage;
    int fd;                       /* the host's reader's, until the host has gone */
    struct ledger_header *header; /* the same */
    bool is_gone;
    bool is_kept;          /* it was still needed then */
    bool must_stay;        /* its file does, as it or a descendant is yet to be recovered */
    struct reader reader;  /* for the pins; open only once the host has forked */
    struct host_code code; /* after the host has gone, this keeps its modules' names at hand */
    struct family_member *parent;
    uint32_t children;
    VECTOR(struct pin_use) pins; /* by slot */
    struct map lost_blocks;      /* from a block to the process that first found it lost */
    struct pinned_heap_cache cache;
    LIST_ENTRY(family_member) link;
};

/* It guards all but the members' caches and `code`. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, family_member) members = LIST_HEAD_INITIALIZER(members);
static void *members_by_key;
static struct family_observer observer;

static int compare_keys(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct family_member *find(uint64_t key)
{
    struct family_member **node = key != 0 ? tfind(&key, &members_by_key, compare_keys) : NULL;
    return node != NULL ? *node : NULL;
}

/* Makes the member's pins readable. False if it has none. */
static bool read_pins(struct family_member *member)
{
    if (member->reader.view.header == NULL) {
        if (!UNTRUSTED(member->header->lineage.has_forked) ||
            reader_open(&member->reader, member->fd) != NULL)
            return false;
        member->header = member->reader.view.header;
    }
    reader_refresh(&member->reader);
    while (member->pins.count < member->reader.counts[LEDGER_PINS])
        *VECTOR_ADD(&member->pins) = (struct pin_use){0};
    return true;
}

/* A child that was held back comes after younger ones. */
static void note_arrival(struct family_member *parent, uint32_t serial)
{
    _Atomic uint32_t *latest = &parent->header->lineage.last_received;
    if ((int32_t)(serial - LOAD(latest)) > 0)
        STORE(latest, serial);
}

void family_observe(struct family_observer new_observer)
{
    observer = new_observer;
}

struct family_member *family_join(const struct reader *reader)
{
    struct ledger_header *header = reader->view.header;
    struct family_member *member = NEW(struct family_member, 1);
    *member = (struct family_member){.key = header->key,
                                     .lineage = header->lineage,
                                     .fd = reader->fd,
                                     .header = header,
                                     .cache.mutex = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&mutex);
    /* A parent has always joined before its child, so no ledger can become its own ancestor. */
    struct family_member *parent = find(member->lineage.parent_key);
    if (parent != NULL && read_pins(parent) && member->lineage.pin_slot < parent->pins.count) {
        member->parent = parent;
        note_arrival(parent, member->lineage.serial);
        parent->children++;
        parent->pins.at[member->lineage.pin_slot].children++;
    }
    tsearch(member, &members_by_key, compare_keys);
    LIST_INSERT_HEAD(&members, member, link);
    pthread_mutex_unlock(&mutex);
    return member;
}

void family_pass_over(const struct ledger_lineage *child)
{
    pthread_mutex_lock(&mutex);
    struct family_member *parent = find(child->parent_key);
    if (parent != NULL && read_pins(parent) && child->pin_slot < parent->pins.count) {
        note_arrival(parent, child->serial);
        /* The next child may share the pin, which must not then seem to have waited all along. */
        parent->pins.at[child->pin_slot].since = os_now(CLOCK_MONOTONIC);
        reader_release_pin(&parent->reader, (struct pin){child->pin_slot, child->pin_epoch});
    }
    pthread_mutex_unlock(&mutex);
}

/* Returns whether a pin is left whose child may yet come. */
static bool release_stale_pins(struct family_member *member, uint64_t now)
{
    bool is_waiting = false;
    for (uint32_t slot = 1; slot < member->pins.count; slot++) {
        struct pin_use *use = &member->pins.at[slot];
        if (use->must_stay)
            continue;
        uint32_t holders = 0;
        struct pin pin = reader_pin_at(&member->reader, slot, &holders);
        if (use->children != 0 || use->epoch != pin.epoch || use->holders != holders)
            *use = (struct pin_use){use->children, false, pin.epoch, holders, now};
        if (use->children != 0 || pin.epoch == 0 || holders == 0)
            continue;
        if (now - use->since < (member->is_gone ? PATIENCE_AFTER_END : PATIENCE))
            is_waiting = true;
        else /* A damaged count must not keep us here. A large one goes down in several calls. */
            for (uint32_t i = 0; i < MIN(holders, (uint32_t)UINT16_MAX); i++)
                reader_release_pin(&member->reader, pin);
    }
    return is_waiting;
}

static bool is_needed(struct family_member *member)
{
    return !member->is_gone || member->children != 0 ||
           (read_pins(member) && release_stale_pins(member, os_now(CLOCK_MONOTONIC)));
}

static void leave_parent(struct family_member *member)
{
    struct family_member *parent = member->parent;
    struct ledger_lineage *lineage = &member->lineage;
    struct pin_use *use = &parent->pins.at[lineage->pin_slot];
    /* A parent that runs would pay for such a pin with memory, and without end. */
    if (member->must_stay && parent->is_gone) {
        parent->must_stay = use->must_stay = true;
    } else if (!lineage->is_released) {
        /* Noted first, so that a dumper which takes over cannot release the pin a second time. */
        member->header->lineage.is_released = true;
        atomic_signal_fence(memory_order_seq_cst);
        reader_release_pin(&parent->reader, (struct pin){lineage->pin_slot, lineage->pin_epoch});
    }
    atomic_fetch_add(&parent->header->lineage.ended_children, 1);
    use->children--;
    use->since = os_now(CLOCK_MONOTONIC);
    parent->children--;
}

/* Frees a member that is not needed, and then the ancestors that only it needed. */
static void drop(struct family_member *member)
{
    do {
        struct family_member *parent = member->parent;
        if (parent != NULL)
            leave_parent(member);
        if (observer.released != NULL)
            observer.released(member->fd);
        if (find(member->key) == member)
            tdelete(member, &members_by_key, compare_keys);
        LIST_REMOVE(member, link);
        reader_close(&member->reader);
        if (member->is_kept) {
            host_code_free(&member->code);
            if (!member->must_stay)
                ancestor_files_drop(member->fd);
            close(member->fd);
        }
        pinned_heap_forget(&member->cache);
        map_free(&member->lost_blocks);
        free(member->pins.at);
        free(member);
        member = parent;
    } while (member != NULL && !is_needed(member));
}

bool family_leave(struct family_member *member, const char *path, bool awaits_recovery)
{
    pthread_mutex_lock(&mutex);
    member->must_stay = awaits_recovery;
    member->is_gone = true;
    bool is_kept = member->is_kept = is_needed(member);
    if (is_kept) {
        member->reader.fd = member->fd = fcntl(member->fd, F_DUPFD_CLOEXEC, 0);
        if (observer.kept != NULL)
            observer.kept(member->fd, (pid_t)(member->header->pid & INT32_MAX));
        if (path != NULL && !awaits_recovery)
            ancestor_files_keep(member->fd, path, member->key);
        reader_refresh(&member->reader);
        host_code_init(&member->code, &member->reader, &member->reader, 0);
        host_code_open_modules(&member->code);
    } else {
        drop(member);
    }
    pthread_mutex_unlock(&mutex);
    return is_kept;
}

bool family_tend(void)
{
    bool is_waiting = false;
    uint64_t now = os_now(CLOCK_MONOTONIC);
    AUTO_FREE VECTOR(struct family_member *) unneeded = {0};
    pthread_mutex_lock(&mutex);
    for (struct family_member *at = LIST_FIRST(&members); at != NULL; at = LIST_NEXT(at, link)) {
        bool expects_child = read_pins(at) && release_stale_pins(at, now);
        is_waiting |= expects_child && at->is_gone;
        if (at->children == 0 && at->is_gone && !expects_child)
            *VECTOR_ADD(&unneeded) = at;
        else if (at->pins.count != 0)
            pinned_heap_tend(&at->cache, now);
    }
    /* None of these has a child, so dropping one cannot drop another. */
    VECTOR_FOR_EACH (member, &unneeded)
        drop(*member);
    pthread_mutex_unlock(&mutex);
    return is_waiting;
}

struct family_member *family_open_parent(const struct family_member *child, struct reader *reader)
{
    pthread_mutex_lock(&mutex);
    struct family_member *parent = child != NULL ? child->parent : NULL;
    int fd = parent != NULL ? fcntl(parent->fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&mutex);
    if (fd >= 0 && reader_open(reader, fd) == NULL)
        return parent;
    if (fd >= 0)
        close(fd);
    return NULL;
}

struct pinned_heap_cache *family_cache_of(struct family_member *member)
{
    return member != NULL ? &member->cache : NULL;
}

bool family_claim_lost_block(uint64_t owner, uint64_t finder, uint64_t address, uint32_t birth)
{
    uint32_t claim = (uint32_t)finder | 1;
    bool is_first = true;
    pthread_mutex_lock(&mutex);
    struct family_member *member = find(owner);
    if (member != NULL && UNTRUSTED(member->header->lineage.has_forked)) {
        uint32_t *first = map_slot(&member->lost_blocks, hash_step(hash_word(address), birth));
        *first = *first != 0 ? *first : claim;
        is_first = *first == claim;
    }
    pthread_mutex_unlock(&mutex);
    return is_first;
}
