#include "command/fork/ancestor_files.h"

#include "command/util/file.h"
#include "command/util/memory.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ANCESTOR_EXTENSION ".ancestor"
#define ANCESTOR_NAME ".%016" PRIx64 ANCESTOR_EXTENSION

static char *path_for(const char *folder, uint64_t key)
{
    return memory_format("%s/" ANCESTOR_NAME, folder, key);
}

/* Returns the descriptor, or a negative number if it is no ledger of this version. */
static int open_ledger(int folder, const char *name, struct ledger_header *header)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || (pread(fd, header, sizeof *header, 0) == sizeof *header &&
                   memcmp(header->magic, LEDGER_MAGIC, sizeof header->magic) == 0 &&
                   header->version == LEDGER_VERSION))
        return fd;
    close(fd);
    return -1;
}

/* The ledger that is looked for: the one with this key, or else any child of that one. */
struct wanted_ledger {
    uint64_t key;
    bool is_child;
    uid_t owner; /* of the descendant that needs it */
};

/* Any user may be able to write to the folder. A child can be any user's, as it may have given up
 * its parent's rights, and all that it can do is keep a file from being removed. */
static int open_if_wanted(int folder, const char *name, struct wanted_ledger wanted)
{
    struct ledger_header header;
    struct stat file;
    int fd = open_ledger(folder, name, &header);
    if (fd >= 0 && (wanted.is_child ? header.lineage.parent_key == wanted.key
                                    : header.key == wanted.key && fstat(fd, &file) == 0 &&
                                          (file.st_uid == wanted.owner || file.st_uid == 0 ||
                                           file.st_uid == geteuid())))
        return fd;
    file_close_descriptor(&fd);
    return -1;
}

static int search_folder(const char *folder, struct wanted_ledger wanted)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return -1;
    int found = -1;
    for (const struct dirent *entry; found < 0 && (entry = readdir(listing)) != NULL;)
        if (fnmatch("*@(" LEDGER_EXTENSION "|" ANCESTOR_EXTENSION ")", entry->d_name,
                    FNM_EXTMATCH) == 0)
            found = open_if_wanted(dirfd(listing), entry->d_name, wanted);
    closedir(listing);
    return found;
}

int ancestor_files_open(const char *folder, uint64_t key, int child)
{
    struct stat file = {0};
    fstat(child, &file);
    struct wanted_ledger wanted = {.key = key, .owner = file.st_uid};
    AUTO_FREE char *path = path_for(folder, key);
    int fd = open_if_wanted(AT_FDCWD, path, wanted);
    return fd >= 0 ? fd : search_folder(folder, wanted);
}

char *ancestor_files_folder(const char *path)
{
    return memory_format("%.*s.", (int)(text_base_name(path) - path), path);
}

int ancestor_files_keep(int ledger, const char *path, uint64_t key)
{
    AUTO_FREE char *name = memory_format(ANCESTOR_NAME, key);
    /* Under its old name, it would get a second final profile. */
    return file_rename(ledger, path, name) == 0 ? 0 : file_remove(ledger, path);
}

void ancestor_files_drop(int ledger)
{
    AUTO_FREE char *path = file_path_of(ledger);
    if (path != NULL && fnmatch("/*" ANCESTOR_EXTENSION, path, 0) == 0)
        file_remove(ledger, path);
}

bool ancestor_files_has_child(const char *folder, uint64_t key)
{
    AUTO_CLOSE int child =
        search_folder(folder, (struct wanted_ledger){.key = key, .is_child = true});
    return child >= 0;
}

void ancestor_files_prune(const char *folder, uint64_t key)
{
    while (key != 0) {
        AUTO_FREE char *path = path_for(folder, key);
        struct ledger_header header;
        AUTO_CLOSE int fd = open_ledger(AT_FDCWD, path, &header);
        if (fd < 0 || ancestor_files_has_child(folder, key) || file_remove(fd, path) != 0)
            return;
        key = header.lineage.parent_key;
    }
}

/* A dumper has a lock on each ledger file that it serves or keeps: see ledger_file_lock. */
static bool is_abandoned(int fd)
{
    struct stat file;
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    return fstat(fd, &file) == 0 && file.st_uid == geteuid() &&
           fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void ancestor_files_sweep(const char *folder)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        if (fnmatch(".*" ANCESTOR_EXTENSION, entry->d_name, 0) != 0)
            continue;
        struct ledger_header header;
        AUTO_CLOSE int fd = open_ledger(dirfd(listing), entry->d_name, &header);
        if (fd >= 0 && is_abandoned(fd))
            ancestor_files_prune(folder, header.key);
    }
    closedir(listing);
}
