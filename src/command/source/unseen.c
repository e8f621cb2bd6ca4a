#include "command/source/unseen.h"

#include "command/util/file.h"
#include "command/util/interner.h"
#include "command/util/map.h"
#include "command/util/memory.h"
#include "command/util/threads.h"
#include "common/base/os.h"
#include "common/protocol/starts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For the notes of processes that cannot reach the folder. */
static struct {
    int socket;
    pthread_t thread;
    _Atomic bool is_open;
} inbox;

static void *file_messages(void *tree)
{
    for (;;) {
        struct start_message message;
        ssize_t size = recv(inbox.socket, &message, sizeof message, 0);
        if (size == sizeof message)
            starts_file(tree, &message);
        else if (size <= 0 && !atomic_load(&inbox.is_open))
            return NULL;
    }
}

static int open_inbox(struct tree *tree)
{
    struct tree_address address = starts_address(tree);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address.name, address.size) != 0 ||
        (inbox.socket = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        return -errno;
    /* The thread must take none of the signals that are meant for the program. */
    uint64_t mask = os_block_signals();
    atomic_store(&inbox.is_open, true);
    if (!threads_start(&inbox.thread, file_messages, tree))
        atomic_store(&inbox.is_open, false);
    os_restore_signals(mask);
    return atomic_load(&inbox.is_open) ? inbox.socket : -EAGAIN;
}

/* The messages that wait in the socket are still filed. */
static void close_inbox(void)
{
    if (!atomic_exchange(&inbox.is_open, false))
        return;
    shutdown(inbox.socket, SHUT_RD);
    pthread_join(inbox.thread, NULL);
    close(inbox.socket);
}

int unseen_begin(struct tree *tree, const char *program)
{
    tree->notes_key = os_random() | 1;
    int fd = open_inbox(tree);
    if (fd < 0)
        return fd;
    struct start_path folder;
    starts_folder(&folder, tree->folder, tree->secret);
    if (mkdir(folder.text, ACCESSPERMS) != 0)
        return -errno;
    if (!starts_is_loader(program))
        starts_add(tree, &(struct start_note){START_EXPECTED, program, program, 0});
    return fd;
}

static uint64_t key_of(const struct dirent *note)
{
    return strtoull(note->d_name + 1, NULL, 16);
}

bool unseen_end(const struct tree *tree, unseen_callback *callback, void *argument)
{
    close_inbox();
    struct start_path folder;
    starts_folder(&folder, tree->folder, tree->secret);
    struct dirent **notes;
    int count = scandir(folder.text, &notes, NULL, alphasort);
    if (count < 0)
        return false;
    AUTO(map_free) struct map seen = {0};
    for (int i = 0; i < count; i++)
        if (notes[i]->d_name[0] == START_SEEN)
            ++*map_slot(&seen, key_of(notes[i]));
    AUTO(map_free) struct map expected = {0};
    AUTO(interner_free) struct interner reported = {0};
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *note = notes[i];
        AUTO_FREE char *path = memory_format("%s/%s", folder.text, note->d_name);
        unlink(path);
        const char *id = strchr(note->d_name, '.');
        const char *name = id != NULL ? strchr(id + 1, '.') : NULL;
        if (note->d_name[0] != START_EXPECTED || name == NULL)
            continue;
        if (++*map_slot(&expected, key_of(note)) > map_find(&seen, key_of(note)) &&
            !interner_has(&reported, name + 1))
            callback(argument, interner_string(&reported, name + 1));
    }
    free(notes);
    rmdir(folder.text);
    return true;
}
