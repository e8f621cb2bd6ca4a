#include "command/fork/ancestor_files.h"

#include "command/util/file.h"
#include "command/util/memory.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ANCESTOR_EXTENSION ".ancestor"

static char *path_for(const char *folder, uint64_t key)
{
    return memory_format("%s/.%016" PRIx64 ANCESTOR_EXTENSION, folder, key);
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

enum relation { ITSELF, ITS_CHILD };

static int search_folder(const char *folder, uint64_t key, enum relation relation)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return -1;
    int found = -1;
    for (const struct dirent *entry; found < 0 && (entry = readdir(listing)) != NULL;) {
        struct ledger_header header;
        bool is_ledger = fnmatch("*@(" LEDGER_EXTENSION "|" ANCESTOR_EXTENSION ")", entry->d_name,
                                 FNM_EXTMATCH) == 0;
        int fd = is_ledger ? open_ledger(dirfd(listing), entry->d_name, &header) : -1;
        if (fd >= 0 && (relation == ITSELF ? header.key : header.lineage.parent_key) == key)
            found = fd;
        else if (fd >= 0)
            close(fd);
    }
    closedir(listing);
    return found;
}

int ancestor_files_open(const char *folder, uint64_t key)
{
    AUTO_FREE char *path = path_for(folder, key);
    struct ledger_header header;
    int fd = open_ledger(AT_FDCWD, path, &header);
    return fd >= 0 ? fd : search_folder(folder, key, ITSELF);
}

char *ancestor_files_folder(const char *path)
{
    return memory_format("%.*s.", (int)(text_base_name(path) - path), path);
}

int ancestor_files_keep(const char *path, uint64_t key)
{
    AUTO_FREE char *folder = ancestor_files_folder(path);
    AUTO_FREE char *kept = path_for(folder, key);
    return rename(path, kept) == 0 ? 0 : -errno;
}

void ancestor_files_drop(int ledger)
{
    AUTO_FREE char *path = file_path_of(ledger);
    if (path != NULL && fnmatch("/*" ANCESTOR_EXTENSION, path, 0) == 0)
        unlink(path);
}

bool ancestor_files_has_child(const char *folder, uint64_t key)
{
    AUTO_CLOSE int child = search_folder(folder, key, ITS_CHILD);
    return child >= 0;
}

void ancestor_files_prune(const char *folder, uint64_t key)
{
    while (key != 0) {
        AUTO_FREE char *path = path_for(folder, key);
        struct ledger_header header;
        AUTO_CLOSE int fd = open_ledger(AT_FDCWD, path, &header);
        if (fd < 0 || ancestor_files_has_child(folder, key) || unlink(path) != 0)
            return;
        key = header.lineage.parent_key;
    }
}
