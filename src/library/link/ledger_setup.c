#include "library/link/ledger_setup.h"

#include "common/base/os.h"
#include "common/ledger/contexts.h"
#include "common/protocol/marker.h"
#include "library/libc/next_allocator.h"
#include "library/link/handover.h"
#include "library/record/record.h"
#include "library/record/warn.h"
#include "library/time/time_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>

enum { LONGEST_NAME = 96 };

/* Elsewhere a second write to a page can need new room or a server, and fail with SIGBUS. */
static bool writes_in_place(const struct statfs *system)
{
    static const long kinds[] = {TMPFS_MAGIC, RAMFS_MAGIC, EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (system->f_type == kinds[i])
            return true;
    return false;
}

/* Returns the descriptor. If that is negative it has warned, and `path` is empty. */
static int create_file(struct text *path)
{
    tree_add_path(&host.tree, path, host.options.ledger_dir);
    struct statfs system;
    int fd = os_make_folders(path->start);
    if (fd == 0)
        fd = (int)OS_CALL(statfs, path->start, &system);
    if (fd == 0 && !writes_in_place(&system))
        fd = -EMEDIUMTYPE;
    size_t folder_length = path->length;
    if (fd == 0) {
        text_add(path, "/");
        text_add_file_name(path, host.name, LONGEST_NAME);
        text_add(path, ".");
        text_add_number(path, host.pid, 10);
        text_add(path, ".");
        text_add_number(path, (uint32_t)os_random(), 16);
        text_add(path, LEDGER_EXTENSION);
        fd = path->cut ? -ENAMETOOLONG
                       : ledger_create_file(&host.ledger, host.options.max_memory, path->start);
    }
    if (fd >= 0)
        return fd;
    path->start[folder_length] = '\0';
    WARN_ONCE(WARNING_LEDGER_FILE, "cannot keep a ledger in ", path->start,
              ", so it stays in memory and cannot be recovered: ",
              fd == -EMEDIUMTYPE ? "that needs tmpfs, ext4, XFS or overlayfs"
              : fd == -ENOSYS    ? "that needs Linux 5.14"
                                 : os_error_text(fd));
    path->start[0] = '\0';
    return fd;
}

static void mark(const struct ledger_header *header)
{
    char buffer[64];
    struct text name = TEXT_IN(buffer);
    text_add(&name, MARKER_PREFIX);
    text_add_number(&name, host.tree.socket, 16);
    text_add(&name, ":");
    text_add_number(&name, header->key, 16);
    text_add(&name, header->is_root ? ":1" : ":0");
    long fd = OS_CALL(memfd_create, buffer, MFD_CLOEXEC);
    if (fd < 0)
        return;
    long page = OS_CALL(mmap, 0, OS_PAGE, PROT_NONE, MAP_SHARED, fd, 0);
    OS_CALL(close, fd);
    if (page >= 0) {
        OS_CALL(madvise, page, OS_PAGE, MADV_DONTFORK);
        OS_CALL(madvise, page, OS_PAGE, MADV_DONTDUMP);
    }
}

static void describe_host(struct ledger_header *header, uint32_t forked_from)
{
    header->pid = host.pid;
    header->parent = forked_from != 0 ? forked_from : (uint32_t)OS_CALL(getppid);
    header->forked = forked_from != 0;
    header->inherited = local.bequest;
    header->started = os_now(CLOCK_REALTIME);
    header->interval = host.options.interval;
    header->sample = host.options.sample;
    header->boot = host.ledger.is_file ? os_boot_id() : 0;
    header->key = os_random();
    header->depth = (uint32_t)host.options.depth;
    header->tick = host.options.tick;
    header->events = host.options.events;
    header->keep = (uint32_t)host.options.keep;
    header->near_limit = (uint32_t)host.options.near_limit;
    header->scan = (uint32_t)host.options.scan;
    header->unwinder = (uint32_t)host.options.unwinder;
    header->is_root = host.pid == host.tree.root;
    header->name = contexts_text(&host.ledger, host.name);
    header->command = contexts_text(&host.ledger, host.command);
    header->settings = contexts_text(&host.ledger, host.settings);
    header->roots = contexts_text(&host.ledger, host.options.roots);
    header->checksum = ledger_checksum(header);
    STORE(&header->round_started, header->started);
    STORE(&header->dormant, !host.options.active);
    STORE(&header->paused, !host.options.active);
    header->allocator = contexts_text(&host.ledger, allocator_name(allocator_find()->image));
    if (host.warning != NULL)
        STORE(&header->warning, contexts_text(&host.ledger, host.warning));
}

bool opening_ledger(uint32_t forked_from)
{
    static char buffer[PATH_MAX];
    struct text path = TEXT_IN(buffer);
    int fd = host.options.ledger_dir[0] != '\0' ? create_file(&path) : -1;
    if (fd < 0)
        fd = ledger_create(&host.ledger, host.options.max_memory);
    host.arena.budget = &host.ledger.budget;
    bool ready =
        fd >= 0 && blocks_init(&host.blocks, &host.ledger, &host.arena) &&
        unwinder_init(&host.unwinder, &host.ledger, &host.arena, &host.options, record_watch);
    if (ready) {
        host.unwinder.modules.generated = &host.generated;
        host.unwinder.modules.life = host.life;
        queue_create();
        describe_host(host.ledger.view.header, forked_from);
        ready = handover_ledger(&host.tree, fd);
    } else {
        WARN_ONCE(WARNING_SETUP, "cannot create a ledger, so ", host.name,
                  " is not profiled: ", os_error_text(fd < 0 ? fd : -ENOMEM),
                  fd == -EFBIG ? " (see ulimit -f)" : "");
    }
    if (fd >= 0)
        OS_CALL(close, fd);
    if (ready) {
        mark(host.ledger.view.header);
        return true;
    }
    if (buffer[0] != '\0')
        OS_CALL(unlinkat, AT_FDCWD, buffer, 0);
    gate.queue_threads = NULL;
    ledger_unmap(&host.ledger);
    arena_unmap(&host.arena);
    return false;
}
