#include "command/scan/space.h"

#include "command/proc/process.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { WINDOW_PAGES = 32, MAP_PAGES = 4096, WORD = sizeof(uint64_t) };

#define PRESENT_OR_SWAPPED ((uint64_t)3 << 62)

int space_open(struct space *space, pid_t pid)
{
    *space = (struct space){.pid = pid, .first_page = UINT64_MAX};
    space->memory = process_open(pid, "mem");
    if (space->memory == NULL)
        return -errno;
    space->page_map = process_open(pid, "pagemap");
    space->pages = NEW(uint64_t, MAP_PAGES);
    space->window = memory_new(WINDOW_PAGES, OS_PAGE);
    return 0;
}

void space_close(struct space *space)
{
    if (space->memory != NULL)
        fclose(space->memory);
    if (space->page_map != NULL)
        fclose(space->page_map);
    for (size_t i = 0; i < space->areas.count; i++)
        free(space->areas.at[i].path);
    free(space->areas.at);
    free(space->pages);
    free(space->window);
}

static void add_area(struct space *space, char *line)
{
    struct area area = {.start = strtoull(line, &line, 16)};
    area.end = strtoull(line + 1, &line, 16);
    if (strlen(line) < strlen(" rw-p 0 0:0 0"))
        return;
    area.writable = line[2] == 'w';
    area.shared = line[4] == 's';
    area.offset = strtoull(line + strlen(" rw-p"), &line, 16);
    area.inode = strtoull(line + 1 + strcspn(line + 1, " "), &line, 10);
    line += strspn(line, " ");
    line[strcspn(line, "\n")] = '\0';
    area.path = memory_copy_string(line);
    area.device = text_starts_with(line, "/dev/") && !text_starts_with(line, "/dev/zero") &&
                  !text_starts_with(line, "/dev/shm/");
    *VECTOR_ADD(&space->areas) = area;
}

static bool is_positive(const char *line, const char *key)
{
    return text_starts_with(line, key) && strtoull(line + strlen(key), NULL, 10) != 0;
}

static void add_detail(struct area *area, const char *line)
{
    area->written |= is_positive(line, "Anonymous:") || is_positive(line, "Swap:");
    area->populated |= area->written || is_positive(line, "Rss:");
    if (!text_starts_with(line, "VmFlags:"))
        return;
    area->populated |= strstr(line, " ht") != NULL;
    area->device |= strstr(line, " io") || strstr(line, " pf") || strstr(line, " mm");
    area->unreserved = strstr(line, " nr") != NULL;
    area->ours = strstr(line, " wf") && strstr(line, " dd");
}

bool space_list(struct space *space)
{
    FILE *file = process_open(space->pid, "smaps");
    if (file == NULL)
        return false;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            add_area(space, line);
        else if (space->areas.count > 0)
            add_detail(&space->areas.at[space->areas.count - 1], line);
    }
    bool whole = !ferror(file) && space->areas.count > 0;
    free(line);
    fclose(file);
    return whole;
}

/* The first that ends above the address, or NULL. */
static const struct area *area_from(const struct space *space, uint64_t address)
{
    size_t low = 0;
    for (size_t high = space->areas.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (space->areas.at[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low < space->areas.count ? &space->areas.at[low] : NULL;
}

const struct area *space_area(const struct space *space, uint64_t address)
{
    const struct area *area = area_from(space, address);
    return area != NULL && area->start <= address ? area : NULL;
}

bool space_read(const struct space *space, uint64_t address, void *bytes, size_t size)
{
    const struct area *first = space_area(space, address);
    const struct area *last = space_area(space, address + size - 1);
    return !(first != NULL && first->device) && !(last != NULL && last->device) &&
           pread(fileno(space->memory), bytes, size, (off_t)address) == (ssize_t)size;
}

static bool is_in_use(struct space *space, uint64_t address)
{
    uint64_t page = address / OS_PAGE;
    if (page - page % MAP_PAGES != space->first_page) {
        space->first_page = page - page % MAP_PAGES;
        size_t size = (size_t)MAP_PAGES * WORD;
        ssize_t got = space->page_map == NULL ? 0
                                              : pread(fileno(space->page_map), space->pages, size,
                                                      (off_t)(space->first_page * WORD));
        got = MAX(got, 0);
        memset((char *)space->pages + got, 0xff, size - (size_t)got);
    }
    return space->pages[page % MAP_PAGES] & PRESENT_OR_SWAPPED;
}

/* Moves the window to the first pages in use between the two. */
static bool move_window(struct space *space, uint64_t from, uint64_t to)
{
    from -= from % OS_PAGE;
    for (const struct area *area; (area = area_from(space, from)) != NULL;) {
        from = area->device || !area->populated ? area->end : MAX(from, area->start);
        while (from < MIN(to, area->end) && !is_in_use(space, from))
            from += OS_PAGE;
        if (from >= to)
            break;
        if (from == area->end)
            continue;
        uint64_t end = from + OS_PAGE;
        while (end < MIN(area->end, from + WINDOW_PAGES * OS_PAGE) && is_in_use(space, end))
            end += OS_PAGE;
        ssize_t got = pread(fileno(space->memory), space->window, end - from, (off_t)from);
        if (got > 0) {
            space->window_start = from;
            space->window_end = from + (uint64_t)got;
            return true;
        }
        /* No bytes and no error: the host is gone. */
        if (got == 0)
            break;
        from += OS_PAGE;
    }
    return false;
}

bool space_next(struct space *space, struct words *words)
{
    uint64_t from = ROUND_UP(words->next, WORD);
    uint64_t to = words->end - words->end % WORD;
    if (from >= to || ((from < space->window_start || from >= space->window_end) &&
                       !move_window(space, from, to)))
        return false;
    words->address = MAX(from, space->window_start);
    words->next = MIN(to, space->window_end);
    words->at = space->window + (words->address - space->window_start) / WORD;
    words->count = (words->next - words->address) / WORD;
    return true;
}

uint64_t space_word(struct space *space, uint64_t address)
{
    struct words words = {.next = address, .end = address + WORD};
    return space_next(space, &words) ? words.at[0] : 0;
}
