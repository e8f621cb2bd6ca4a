#include "common/ledger/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Tables get their memory in steps, which bound the time that one allocation waits for pages. */
enum { MIN_STEP = 4096, MAX_STEP = 64 * 1024 };

static size_t segment_size(enum ledger_table_id table, unsigned segment)
{
    size_t records = ledger_segment_end(segment) - ledger_segment_start(segment);
    return ROUND_UP(records * ledger_record_size(table), OS_PAGE);
}

static uintptr_t segment_address(struct ledger *ledger, enum ledger_table_id table,
                                 unsigned segment)
{
    return (uintptr_t)ledger_record(&ledger->view, table, ledger_segment_start(segment));
}

/* Maps the next `size` bytes of the file, a guard page, and the new `next_page`. Growing a mapping
 * with mremap needs no descriptor, which the host might close. */
static long map_next(struct ledger *ledger, uint64_t offset, size_t size)
{
    if (offset + size + 2 * OS_PAGE > ledger->file_size)
        return -EFBIG;
    /* After mlockall, the new segment would count against the host's limit. */
    OS_CALL(munlock, ledger->next_page, OS_PAGE);
    long start = OS_CALL(mremap, ledger->next_page, OS_PAGE, size + 2 * OS_PAGE, MREMAP_MAYMOVE);
    if (start < 0)
        return start;
    long result = OS_CALL(mprotect, start, size, PROT_READ | PROT_WRITE);
    if (result < 0) {
        OS_CALL(munmap, (size_t)start + OS_PAGE, size + OS_PAGE);
        ledger->next_page = (void *)start;
        return result;
    }
    ledger->next_page = (char *)start + size + OS_PAGE;
    return start;
}

static long add_segment(struct ledger *ledger, enum ledger_table_id table, unsigned segment)
{
    struct ledger_header *header = ledger->view.header;
    uint64_t offset = LOAD(&header->extent);
    size_t size = segment_size(table, segment);
    long start = map_next(ledger, offset, size);
    if (start < 0)
        return start;
    ledger->view.origins[table][segment] =
        (uintptr_t)start - ledger_segment_start(segment) * ledger_record_size(table);
    header->tables[table].segments[segment] = offset;
    RELEASE(&header->extent, offset + size + OS_PAGE);
    return 0;
}

/* Asks for the pages now, so that a full disk is an error here and not SIGBUS in a later write. */
static long populate(const struct ledger *ledger, uintptr_t start, size_t size)
{
    long result =
        OS_CALL(madvise, start - start % OS_PAGE, start % OS_PAGE + size, MADV_POPULATE_WRITE);
    /* Kernels before 5.14 give EINVAL. Page faults will do for memory, but not for a file. */
    if (result == -EINVAL)
        return ledger->is_file ? -ENOSYS : 0;
    return result == -EFAULT ? -ENOSPC : result;
}

/* Gives memory to some more records, all in one segment. */
static long grow(struct ledger *ledger, enum ledger_table_id table)
{
    ASSERT(lock_is_held(LOCK_GROWTH));
    struct ledger_table *state = &ledger->view.header->tables[table];
    uint32_t ready = LOAD(&state->ready);
    if (ready >> LEDGER_INDEX_BITS)
        return -EOVERFLOW;
    unsigned segment = ledger_segment_of(ready);
    size_t record_size = ledger_record_size(table);
    size_t step = MIN(MAX(ready * record_size / 2, (size_t)MIN_STEP), (size_t)MAX_STEP);
    uint32_t count = MIN((uint32_t)(step / record_size), ledger_segment_end(segment) - ready);
    size_t size = count * record_size;
    if (!budget_take(&ledger->budget, size))
        return -EDQUOT;

    long result = state->segments[segment] == 0 ? add_segment(ledger, table, segment) : 0;
    if (result == 0)
        result = populate(ledger, (uintptr_t)ledger_record(&ledger->view, table, ready), size);
    if (result < 0) {
        budget_return(&ledger->budget, size);
        return result;
    }
    RELEASE(&state->ready, ready + count);
    return 0;
}

void *ledger_add_region(struct ledger *ledger, size_t size, uint64_t *offset)
{
    ASSERT(ledger->region == NULL && size % OS_PAGE == 0);
    struct ledger_header *header = ledger->view.header;
    if (!budget_take(&ledger->budget, size))
        return NULL;
    *offset = LOAD(&header->extent);
    long start = map_next(ledger, *offset, size);
    if (start < 0)
        return NULL;
    ledger->region = (void *)start;
    ledger->region_size = size;
    RELEASE(&header->extent, *offset + size + OS_PAGE);
    return !ledger->is_file || populate(ledger, (uintptr_t)start, size) == 0 ? ledger->region
                                                                             : NULL;
}

static COLD bool make_ready(struct ledger *ledger, enum ledger_table_id table, uint32_t end)
{
    /* A full ledger is asked again on every allocation, so that answer must be quick. */
    int error = LOAD(&ledger->error);
    if (error == -EDQUOT || error == -EFBIG || error == -ENOSPC)
        return false;
    struct ledger_table *state = &ledger->view.header->tables[table];
    long result = 0;
    lock_take(&ledger->growth, LOCK_GROWTH);
    while (result == 0 && LOAD(&state->ready) < end)
        result = grow(ledger, table);
    lock_release(&ledger->growth);
    if (result < 0)
        STORE(&ledger->error, (int)result);
    return result == 0;
}

uint32_t ledger_append(struct ledger *ledger, enum ledger_table_id table, uint32_t count)
{
    ASSERT(count > 0 && count <= ledger_segment_end(0));
    struct ledger_table *state = &ledger->view.header->tables[table];
    uint32_t used = LOAD(&state->count);
    for (;;) {
        uint32_t first = MAX(used, 1U);
        unsigned last_segment = ledger_segment_of(first + count - 1);
        first = MAX(first, ledger_segment_start(last_segment));
        if (first + count > ACQUIRE(&state->ready) && !make_ready(ledger, table, first + count))
            return 0;
        if (atomic_compare_exchange_weak(&state->count, &used, first + count))
            return first;
    }
}

/* The file is twice the budget, as up to half of each table's segments may stay unused. The soft
 * limit on file size is lifted meanwhile, which the host cannot see: it has one thread, and its
 * signals are blocked. */
static long size_file(struct ledger *ledger, int fd)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    OS_CALL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    bool lifted = limit.rlim_cur < limit.rlim_max &&
                  OS_CALL(prlimit64, 0, RLIMIT_FSIZE,
                          (&(struct rlimit){limit.rlim_max, limit.rlim_max}), NULL) == 0;
    uint64_t size =
        MIN(2 * ledger->budget.limit + 2 * MIB, lifted ? limit.rlim_max : limit.rlim_cur);
    ledger->file_size = size - size % OS_PAGE;
    long result = OS_CALL(ftruncate, fd, ledger->file_size);
    if (lifted)
        OS_CALL(prlimit64, 0, RLIMIT_FSIZE, &limit, NULL);
    return result;
}

static long map_header(struct ledger *ledger, int fd)
{
    long result = OS_CALL(flock, fd, LOCK_EX);
    if (result == 0)
        result = size_file(ledger, fd);
    if (result == 0 && !ledger->is_file)
        result = OS_CALL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    if (result == 0)
        result = OS_CALL(mmap, 0, OS_PAGE, PROT_NONE, MAP_SHARED, fd, 0);
    if (result < 0)
        return result;
    /* Every segment is grown from this page, and inherits these settings. */
    ledger->next_page = (void *)result;
    OS_CALL(madvise, ledger->next_page, OS_PAGE, MADV_DONTFORK);
    OS_CALL(madvise, ledger->next_page, OS_PAGE, MADV_DONTDUMP);
    long start = map_next(ledger, 0, LEDGER_HEADER_SIZE);
    result =
        start >= 0 && ledger->is_file ? populate(ledger, (uintptr_t)start, LEDGER_HEADER_SIZE) : 0;
    if (result < 0)
        OS_CALL(munmap, start, LEDGER_HEADER_SIZE + OS_PAGE);
    return result < 0 ? result : start;
}

static bool add_roots(struct ledger *ledger)
{
    if (!ledger_append(ledger, LEDGER_FRAMES, ROOTS_END - 1) ||
        !ledger_append(ledger, LEDGER_CONTEXTS, ROOTS_END - 1) ||
        !ledger_append(ledger, LEDGER_SITES, 1))
        return false;
    for (uint32_t root = 1; root < ROOTS_END; root++) {
        struct ledger_node *context = ledger_record(&ledger->view, LEDGER_CONTEXTS, root);
        STORE(&context->key, root);
    }
    struct ledger_site *site = ledger_record(&ledger->view, LEDGER_SITES, SITE_UNKNOWN);
    STORE(&site->context, ROOT_UNKNOWN);
    return true;
}

static int create(struct ledger *ledger, uint64_t max_memory, long fd)
{
    if (fd < 0)
        return (int)fd;
    ledger->budget.limit = max_memory;
    long result = map_header(ledger, (int)fd);
    if (result >= 0) {
        struct ledger_header *header = ledger->view.header = (struct ledger_header *)result;
        memcpy(header->magic, LEDGER_MAGIC, sizeof header->magic);
        header->version = LEDGER_VERSION;
        header->max_memory = max_memory;
        header->capacity = ledger->file_size;
        STORE(&header->extent, LEDGER_HEADER_SIZE + OS_PAGE);
        if (add_roots(ledger))
            return (int)fd;
        result = LOAD(&ledger->error);
    }
    OS_CALL(close, fd);
    ledger_unmap(ledger);
    return (int)result;
}

int ledger_create(struct ledger *ledger, uint64_t max_memory)
{
    return create(ledger, max_memory,
                  OS_CALL(memfd_create, "heapledger", MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

int ledger_create_file(struct ledger *ledger, uint64_t max_memory, const char *path)
{
    long fd = OS_CALL(openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ledger->is_file = fd >= 0;
    int result = create(ledger, max_memory, fd);
    if (fd >= 0 && result < 0)
        OS_CALL(unlinkat, AT_FDCWD, path, 0);
    return result;
}

void ledger_unmap(struct ledger *ledger)
{
    struct ledger_header *header = ledger->view.header;
    for (unsigned table = 0; header != NULL && table < LEDGER_TABLES; table++)
        for (unsigned segment = 0; segment < LEDGER_SEGMENTS; segment++)
            if (header->tables[table].segments[segment] != 0)
                OS_CALL(munmap, segment_address(ledger, table, segment),
                        segment_size(table, segment) + OS_PAGE);
    if (header != NULL)
        OS_CALL(munmap, header, LEDGER_HEADER_SIZE + OS_PAGE);
    if (ledger->region != NULL)
        OS_CALL(munmap, ledger->region, ledger->region_size + OS_PAGE);
    if (ledger->next_page != NULL)
        OS_CALL(munmap, ledger->next_page, OS_PAGE);
    memset(ledger, 0, sizeof *ledger);
}

static void map_blank(uintptr_t start, size_t size)
{
    OS_CALL(mmap, start, size, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
}

void ledger_map_blank_header(struct ledger *ledger)
{
    if (ledger->view.header != NULL)
        map_blank((uintptr_t)ledger->view.header, LEDGER_HEADER_SIZE);
}

void ledger_map_blank(struct ledger *ledger)
{
    STORE(&ledger->error, -EDQUOT);
    ledger_map_blank_header(ledger);
    for (unsigned table = 0; table < LEDGER_TABLES; table++)
        for (unsigned segment = 0; segment < LEDGER_SEGMENTS; segment++)
            if (ledger->view.origins[table][segment] != 0)
                map_blank(segment_address(ledger, table, segment), segment_size(table, segment));
}
