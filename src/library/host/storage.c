#include "library/host/storage.h"

#include "common/base/os.h"

#include <string.h>
#include <sys/mman.h>

extern HIDDEN char wiped_on_fork_start[], wiped_on_fork_end[];

long storage_wipe_on_fork(void)
{
    return OS_CALL(madvise, wiped_on_fork_start, wiped_on_fork_end - wiped_on_fork_start,
                   MADV_WIPEONFORK);
}

void storage_wipe_now(void)
{
    memset(wiped_on_fork_start, 0, (size_t)(wiped_on_fork_end - wiped_on_fork_start));
}
