/* ThreadSanitizer does not know mremap, and so would blame the reader of a ledger for what a writer
 * later does at the address that the reader's mapping has left. It does know munmap. */
#include "common/base/os.h"

#include <errno.h>
#include <sys/mman.h>

#ifdef __SANITIZE_THREAD__
/* An old size of 0 makes a second mapping of shared memory. */
void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    long moved = OS_CALL(mremap, old, 0, size, flags);
    if (moved < 0) {
        errno = (int)-moved;
        return MAP_FAILED;
    }
    munmap(old, old_size);
    return (void *)moved;
}
#endif
