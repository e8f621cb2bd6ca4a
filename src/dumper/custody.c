#include "dumper/custody.h"

#include "base/text.h"
#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool custody_take(int ledger)
{
    struct stat file;
    /* With no name left, its last keeper has finished with it. */
    return fcntl(ledger, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) == 0 &&
           fstat(ledger, &file) == 0 && file.st_nlink > 0;
}

bool custody_host_lives(int ledger)
{
    return flock(ledger, LOCK_SH | LOCK_NB) != 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool custody_is_in(int ledger, const char *folder)
{
    char *path = folder != NULL ? file_path_of(ledger) : NULL;
    int parent = path != NULL ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat open_file;
    struct stat named;
    bool inside = parent >= 0 && fstat(ledger, &open_file) == 0 && S_ISREG(open_file.st_mode) &&
                  fstatat(parent, text_base_name(path), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
                  is_same_file(&open_file, &named);
    if (parent >= 0)
        close(parent);
    free(path);
    return inside;
}

int custody_remove(int ledger)
{
    char *path = file_path_of(ledger);
    int error = path != NULL && unlink(path) == 0 ? 0 : -errno;
    free(path);
    return error;
}
