#include "command/resident/areas.h"

#include "command/proc/process.h"
#include "command/util/file.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define LARGEST_GUARD MIB
#define SMALL_HOST (64 * MIB)

/* So small an area after an image's data is not worth opening the file for. */
#define SURELY_STATIC (64 * KIB)

struct parser {
    struct areas *areas;
    pid_t pid;
    struct stat ledger;
    bool saw_ledger;
    uint64_t code_inode; /* of the latest file that is mapped as code */
    uint64_t inode;      /* of the areas from `first_of_inode` on */
    size_t first_of_inode;
    char *data_path; /* of the latest area, if that is an image's writable data */
};

/* How far an image's zeroed data reaches beyond the pages that its file backs. */
static uint64_t zeroed_size(pid_t pid, const char *path)
{
    enum { MOST_SEGMENTS = 64 };
    char *rooted = memory_format("/proc/%d/root%s", pid, path);
    int fd = file_open_regular(rooted);
    free(rooted);
    if (fd < 0 && (fd = file_open_regular(path)) < 0)
        return 0;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    ssize_t got = 0;
    if (read(fd, &header, sizeof header) == sizeof header &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0)
        got =
            pread(fd, segments, MIN((size_t)header.e_phnum, COUNT_OF(segments)) * sizeof *segments,
                  (off_t)header.e_phoff);
    close(fd);
    uint64_t size = 0;
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *segments; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_memsz > segments[i].p_filesz)
            size = ROUND_UP(segments[i].p_vaddr + segments[i].p_memsz, OS_PAGE) -
                   ROUND_UP(segments[i].p_vaddr + segments[i].p_filesz, OS_PAGE);
    return size;
}

static enum area_kind kind_by_name(const char *name)
{
    if (name[0] == '\0' || text_starts_with(name, "[anon:"))
        return AREA_ANONYMOUS;
    if (strcmp(name, "/dev/zero (deleted)") == 0 || text_starts_with(name, "[anon_shmem:"))
        return AREA_SHARED;
    if (text_starts_with(name, "/memfd:") || text_starts_with(name, "/dev/shm/") ||
        text_starts_with(name, "/SYSV"))
        return AREA_MEMORY_FILE;
    if (strcmp(name, "[heap]") == 0)
        return AREA_BREAK;
    return strcmp(name, "[stack]") == 0 ? AREA_STACK : AREA_FILE;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE NAME */
static void begin_area(struct parser *parser, char *line)
{
    struct area area = {.start = strtoull(line, &line, 16)};
    area.end = strtoull(line + 1, &line, 16);
    if (strlen(line) < sizeof " rwxp")
        return;
    const char *rights = line + 1;
    (void)strtoull(rights + strlen("rwxp"), &line, 16);
    unsigned major = (unsigned)strtoul(line, &line, 16);
    unsigned minor = (unsigned)strtoul(line + (*line == ':'), &line, 16);
    uint64_t inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    line[strcspn(line, "\n")] = '\0';

    area.accessible = !text_starts_with(rights, "---");
    area.kind = kind_by_name(line);
    if ((area.kind == AREA_FILE || area.kind == AREA_MEMORY_FILE) && rights[2] == 'x')
        parser->code_inode = inode;
    /* Some file systems show another device here than to fstat. */
    if (inode == parser->ledger.st_ino && rights[3] == 's' &&
        (makedev(major, minor) == parser->ledger.st_dev || strstr(line, ".ledger") != NULL)) {
        area.kind = AREA_LEDGER;
        parser->saw_ledger = true;
    } else if ((area.kind == AREA_FILE || area.kind == AREA_MEMORY_FILE) &&
               inode == parser->code_inode) {
        area.kind = AREA_IMAGE;
    }
    struct areas *areas = parser->areas;
    if (inode != parser->inode)
        parser->first_of_inode = areas->list.count;
    parser->inode = inode;
    /* An image's symbols and relocations come before its code. */
    for (; area.kind == AREA_IMAGE && parser->first_of_inode < areas->list.count;
         parser->first_of_inode++)
        areas->list.at[parser->first_of_inode].kind = AREA_IMAGE;
    if (parser->data_path != NULL && inode == 0 &&
        areas->list.at[areas->list.count - 1].end == area.start)
        area.static_end = area.kind == AREA_ANONYMOUS && area.end - area.start <= SURELY_STATIC
                              ? area.end
                              : area.start + zeroed_size(parser->pid, parser->data_path);
    else if (inode == 0 && areas->list.count > 0)
        area.static_end = areas->list.at[areas->list.count - 1].static_end;
    free(parser->data_path);
    parser->data_path = NULL;
    if (area.kind == AREA_IMAGE && rights[1] == 'w')
        parser->data_path = memory_copy_string(line);
    *VECTOR_ADD(&areas->list) = area;
}

/* glibc puts a guard below each thread's stack. Recent kernels deny a stack huge pages, which tells
 * it apart even where the guard has joined a larger area. */
static bool is_thread_stack(const struct areas *areas, const char *flags)
{
    if (areas->list.count < 2)
        return false;
    const struct area *area = &areas->list.at[areas->list.count - 1];
    const struct area *guard = area - 1;
    return area->accessible && guard->end == area->start && !guard->accessible &&
           guard->kind == AREA_ANONYMOUS && !area->unreserved &&
           (guard->end - guard->start <= LARGEST_GUARD || strstr(flags, " nh") != NULL);
}

static void read_flags(struct areas *areas, struct area *area, const char *flags)
{
    area->unreserved = strstr(flags, " nr") != NULL;
    if (area->kind != AREA_ANONYMOUS)
        return;
    if (strstr(flags, " wf") != NULL && strstr(flags, " dd") != NULL && area->unreserved)
        area->kind = AREA_PRIVATE_TABLES;
    else if (is_thread_stack(areas, flags))
        area->kind = AREA_STACK;
}

static void read_field(struct areas *areas, struct area *area, char *line)
{
    char *value = strchr(line, ':');
    if (value == NULL)
        return;
    *value++ = '\0';
    uint64_t *sum = strcmp(line, "Rss") == 0         ? &area->rss
                    : strcmp(line, "Anonymous") == 0 ? &area->modified
                    : strcmp(line, "Shared_Clean") == 0 || strcmp(line, "Shared_Dirty") == 0
                        ? &area->shared
                    : strcmp(line, "Swap") == 0     ? &areas->swapped
                    : strcmp(line, "LazyFree") == 0 ? &areas->lazy
                                                    : NULL;
    if (sum != NULL)
        *sum += strtoull(value, NULL, 10) * KIB;
    else if (strcmp(line, "VmFlags") == 0)
        read_flags(areas, area, value);
}

static int parse(struct areas *areas, pid_t pid, int ledger_fd, const char *name)
{
    free(areas->list.at);
    *areas = (struct areas){0};
    struct parser parser = {.areas = areas, .pid = pid};
    FILE *file = fstat(ledger_fd, &parser.ledger) == 0 ? process_open(pid, name) : NULL;
    if (file == NULL)
        return -errno;
    char buffer[16 * KIB];
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        if (line[0] < 'A' || line[0] > 'Z')
            begin_area(&parser, line);
        else if (areas->list.at != NULL)
            read_field(areas, &areas->list.at[areas->list.count - 1], line);
    }
    free(line);
    free(parser.data_path);
    fclose(file);
    return parser.saw_ledger ? 0 : -ESRCH;
}

/* The last area of all lies in the kernel, and has no entries. */
static bool has_pages(const struct area *area)
{
    return area->accessible && area->start <= CELL_ADDRESS;
}

static bool is_small(const struct areas *areas)
{
    uint64_t size = 0;
    for (size_t i = 0; i < areas->list.count; i++)
        size += has_pages(&areas->list.at[i]) ? areas->list.at[i].end - areas->list.at[i].start : 0;
    return size <= SMALL_HOST;
}

/* Works out what smaps would have said. */
static int count_pages(struct areas *areas, struct area *area, struct pagemap *pagemap,
                       const struct ledger_header *header)
{
    for (size_t i = 0; i < STATISTICS_CHUNKS; i++)
        if (header->statistics.chunks[i] == area->start)
            area->kind = AREA_PRIVATE_TABLES;
    const uint64_t *entries = NULL;
    for (uintptr_t at = area->start; has_pages(area) && at < area->end;) {
        int count = pagemap_read(pagemap, at, area->end, &entries);
        if (count < 0)
            return count;
        for (int i = 0; i < count; i++, at += OS_PAGE) {
            areas->swapped += entries[i] & PAGEMAP_SWAPPED ? OS_PAGE : 0;
            if (!(entries[i] & PAGEMAP_PRESENT) ||
                (!(entries[i] & (PAGEMAP_EXCLUSIVE | PAGEMAP_FILE)) && !header->forked))
                continue;
            area->rss += OS_PAGE;
            area->modified += entries[i] & PAGEMAP_FILE ? 0 : OS_PAGE;
            area->shared += entries[i] & PAGEMAP_EXCLUSIVE ? 0 : OS_PAGE;
        }
    }
    return 0;
}

/* Reading smaps would add a quarter to the run of a tiny program. */
int areas_read(struct areas *areas, pid_t pid, struct pagemap *pagemap, const struct reader *reader)
{
    const struct ledger_header *header = reader->view.header;
    *areas = (struct areas){0};
    bool quick = header->statistics.chunks[0] != 0 && parse(areas, pid, reader->fd, "maps") == 0 &&
                 is_small(areas);
    int error = quick ? 0 : parse(areas, pid, reader->fd, "smaps");
    for (size_t i = 0; error == 0 && i < areas->list.count; i++) {
        error = quick ? count_pages(areas, &areas->list.at[i], pagemap, header) : 0;
        areas->rss += areas->list.at[i].rss;
    }
    return error;
}

bool areas_any_resident(const struct areas *areas, uintptr_t start, uintptr_t end)
{
    size_t low = 0;
    for (size_t high = areas->list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (areas->list.at[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < areas->list.count && areas->list.at[low].start < end; low++)
        if (areas->list.at[low].rss != 0)
            return true;
    return false;
}

/* Each is aligned to its size, and what it does not use yet has no access. */
uintptr_t areas_arena_start(const struct areas *areas, size_t index)
{
    const struct area *area = &areas->list.at[index];
    const struct area *next = index + 1 < areas->list.count ? area + 1 : NULL;
    uintptr_t limit = ROUND_UP(area->end, AREAS_ARENA_SIZE);
    bool fits = area->end == limit ? area->unreserved
                                   : next != NULL && next->start == area->end &&
                                         !next->accessible && next->end >= limit;
    return area->kind == AREA_ANONYMOUS && area->accessible && fits
               ? MIN(ROUND_UP(area->start, AREAS_ARENA_SIZE), area->end)
               : area->end;
}
