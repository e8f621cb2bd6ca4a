#include "common/ledger/reader.h"

#include "common/base/sampling.h"
#include "common/ledger/peak.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

static const char *open_as(struct reader *reader, int fd, int sharing)
{
    *reader = (struct reader){.fd = fd, .is_shared = sharing == MAP_SHARED};
    struct stat file;
    if (fstat(fd, &file) != 0)
        return strerror(errno);
    if (file.st_size < LEDGER_HEADER_SIZE)
        return "it is too short to be a ledger";
    reader->file_size = (uint64_t)file.st_size;
    /* The header has a mapping of its own, which never moves, as threads wait on its futexes. */
    struct ledger_header *header =
        mmap(NULL, LEDGER_HEADER_SIZE, PROT_READ | PROT_WRITE, sharing, fd, 0);
    if (header == MAP_FAILED)
        return strerror(errno);
    reader->view.header = header;
    uint64_t period = UNTRUSTED(header->sample);
    reader->period = MIN(period, GIB);
    reader->snapshot = LOAD(&header->snapshot_number);
    const char *error = NULL;
    if (memcmp(header->magic, LEDGER_MAGIC, sizeof header->magic) != 0)
        error = "it is not a ledger";
    else if (header->version != LEDGER_VERSION)
        error = "it was written by another version of heapledger";
    if (error != NULL)
        reader_close(reader);
    return error;
}

const char *reader_open(struct reader *reader, int fd)
{
    return open_as(reader, fd, MAP_SHARED);
}

const char *reader_open_copy(struct reader *reader, int fd)
{
    return open_as(reader, fd, MAP_PRIVATE);
}

void reader_close(struct reader *reader)
{
    if (reader->mapping != NULL)
        munmap(reader->mapping, reader->mapped);
    if (reader->view.header != NULL)
        munmap(reader->view.header, LEDGER_HEADER_SIZE);
    *reader = (struct reader){.fd = -1};
}

static int map_extent(struct reader *reader)
{
    uint64_t extent = ACQUIRE(&reader->view.header->extent);
    struct stat file;
    if (extent > reader->file_size && fstat(reader->fd, &file) == 0)
        reader->file_size = (uint64_t)file.st_size;
    size_t size = MIN(extent, reader->file_size);
    if (size <= reader->mapped)
        return 0;
    char *mapping = reader->mapping == NULL
                        ? mmap(NULL, size, PROT_READ, MAP_SHARED, reader->fd, 0)
                        : mremap(reader->mapping, reader->mapped, size, MREMAP_MAYMOVE);
    if (mapping == MAP_FAILED)
        return -errno;
    /* The host must not meet large folios, for the reason that is given in ledger.c. */
    if (reader->mapping == NULL && reader->is_shared)
        madvise(mapping, size, MADV_RANDOM);
    reader->mapping = mapping;
    reader->mapped = size;
    return 0;
}

/* Returns how many of the table's first `count` records lie inside the mapping. */
static uint32_t locate_table(struct reader *reader, enum ledger_table_id table, uint32_t count)
{
    size_t record_size = ledger_record_size(table);
    for (unsigned segment = 0; segment < LEDGER_SEGMENTS; segment++) {
        uint32_t start = ledger_segment_start(segment);
        if (start >= count)
            return count;
        uint64_t offset = UNTRUSTED(reader->view.header->tables[table].segments[segment]);
        uint64_t size = (ledger_segment_end(segment) - start) * record_size;
        if (offset < LEDGER_HEADER_SIZE || offset % OS_PAGE != 0 || offset > reader->mapped)
            return start;
        reader->view.origins[table][segment] =
            (uintptr_t)reader->mapping + offset - start * record_size;
        if (size > reader->mapped - offset)
            return MIN(count, start + (uint32_t)((reader->mapped - offset) / record_size));
    }
    return MIN(count, 1U << LEDGER_INDEX_BITS);
}

int reader_refresh(struct reader *reader)
{
    /* The tables are counted in this order so that every record which a counted one refers to is
     * counted too. */
    uint32_t counts[LEDGER_TABLES];
    for (unsigned table = 0; table < LEDGER_TABLES; table++)
        counts[table] = ACQUIRE(&reader->view.header->tables[table].count);
    int error = map_extent(reader);
    if (error < 0)
        return error;
    for (unsigned table = 0; table < LEDGER_TABLES; table++) {
        uint32_t ready = ACQUIRE(&reader->view.header->tables[table].ready);
        reader->counts[table] = locate_table(reader, table, MIN(counts[table], ready));
        reader->damaged |= reader->counts[table] != counts[table];
    }
    return 0;
}

const char *reader_text(const struct reader *reader, uint32_t index,
                        char buffer[LEDGER_MAX_TEXT + 1])
{
    const struct ledger_text *text = reader_record(reader, LEDGER_TEXTS, index);
    size_t length = 0;
    if (text != NULL) {
        uint32_t end =
            MIN(ledger_segment_end(ledger_segment_of(index)), reader->counts[LEDGER_TEXTS]);
        size_t room = (end - index - 1) * sizeof *text;
        length = UNTRUSTED(text->length);
        length = length <= MIN(room, (size_t)LEDGER_MAX_TEXT) ? length : 0;
        memcpy(buffer, text + 1, length);
    }
    buffer[length] = '\0';
    return buffer;
}

static enum cell_kind kind_of(uint64_t address)
{
    return (enum cell_kind)((address & CELL_KIND) >> CELL_KIND_SHIFT);
}

static bool read_cell(struct reader *reader, uint32_t index, uint64_t address,
                      struct live_block *block)
{
    const struct ledger_cell *cell = ledger_record(&reader->view, LEDGER_CELLS, index);
    if ((address & CELL_DEAD) && (uint32_t)address < reader->epoch)
        return false;
    uint64_t record = ACQUIRE(&cell->record);
    uint32_t birth = LOAD(&cell->birth);
    if (birth >= reader->epoch || birth < reader->round || cell_site(record) == 0)
        return false;
    uint64_t size = cell_size(address, record);
    *block = (struct live_block){address & CELL_DEAD ? 0 : address & CELL_ADDRESS,
                                 size,
                                 index,
                                 birth,
                                 cell_site(record),
                                 peak_held(reader->peak, birth),
                                 1,
                                 size};
    if (UNLIKELY(block->site >= reader->counts[LEDGER_SITES])) {
        block->site = SITE_UNKNOWN;
        reader->damaged = true;
    }
    if (reader->period != 0 && kind_of(address) != CELL_MAPPING) {
        block->objects = sampling_weight(size, reader->period);
        block->space = sampling_space(size, block->objects);
    }
    return true;
}

int reader_begin_snapshot(struct reader *reader)
{
    enum { MAX_TRIES = 10000 };
    struct ledger_header *header = reader->view.header;
    ASSERT(!reader->in_snapshot);
    reader->snapshot++;
    /* If the host reaches a new peak meanwhile, the exchange fails or the peak differs, and we try
     * again. */
    for (unsigned tries = 0; tries < MAX_TRIES; tries++, reader->snapshot += 2) {
        reader_end_snapshot(reader);
        reader->in_snapshot = true;
        reader->round = atomic_load(&header->round);
        uint32_t epoch = atomic_load(&header->epoch);
        atomic_store(&header->snapshot_start, reader->epoch = epoch | 1);
        atomic_store(&header->snapshot_number, reader->snapshot);
        atomic_store(&header->snapshot_peak, reader->peak = atomic_load(&header->peak));
        if (atomic_compare_exchange_strong(&header->epoch, &epoch, reader->epoch) &&
            atomic_load(&header->peak) == reader->peak)
            return reader_refresh(reader);
    }
    return -EBUSY;
}

void reader_visit_kinds(struct reader *reader, struct reader_visitors visitors, void *argument)
{
    ASSERT(reader->in_snapshot);
    for (uint32_t index = 1; index < reader->counts[LEDGER_CELLS]; index++) {
        const struct ledger_cell *cell = ledger_record(&reader->view, LEDGER_CELLS, index);
        uint64_t address = ACQUIRE(&cell->address);
        reader_visitor *visit = address != 0 ? visitors.of[kind_of(address)] : NULL;
        struct live_block block;
        if (visit != NULL && read_cell(reader, index, address, &block))
            visit(argument, &block);
    }
}

void reader_visit_blocks(struct reader *reader, enum cell_kind kind, reader_visitor *visit,
                         void *argument)
{
    struct reader_visitors visitors = {0};
    visitors.of[kind] = visit;
    reader_visit_kinds(reader, visitors, argument);
}

void reader_visit_tombstones(struct reader *reader, reader_visitor *visit, void *argument)
{
    ASSERT(reader->in_snapshot);
    reader_refresh(reader);
    for (uint32_t index = 1; index < reader->counts[LEDGER_CELLS]; index++) {
        const struct ledger_cell *cell = ledger_record(&reader->view, LEDGER_CELLS, index);
        uint64_t address = ACQUIRE(&cell->address);
        if (kind_of(address) == CELL_TOMBSTONE && (uint32_t)address >= reader->epoch)
            visit(argument,
                  &(struct live_block){.address = LOAD(&cell->record), .cell = LOAD(&cell->birth)});
    }
}

void reader_end_snapshot(struct reader *reader)
{
    reader->in_snapshot = false;
    if (atomic_load(&reader->view.header->epoch) & 1)
        atomic_fetch_add(&reader->view.header->epoch, 1);
    struct stat file;
    reader->damaged |= fstat(reader->fd, &file) == 0 && (uint64_t)file.st_size < reader->mapped;
}

int reader_snapshot(struct reader *reader, reader_visitor *visit, void *argument)
{
    int error = reader_begin_snapshot(reader);
    if (error == 0)
        reader_visit_blocks(reader, CELL_HEAP, visit, argument);
    reader_end_snapshot(reader);
    return error;
}
