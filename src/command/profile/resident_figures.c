#include "command/profile/resident_figures.h"

#include "common/base/text.h"

#include <string.h>

/* Beyond any address space, and small enough to add up. */
#define LARGEST ((int64_t)1 << 56)

static const char *const KEYS[FIGURES] = {
    [FIGURE_LIVE] = "live",
    [FIGURE_OVERHEAD] = "overhead",
    [FIGURE_FREE] = "free",
    [FIGURE_UNRECORDED] = "unrecorded",
    [FIGURE_MAPPINGS] = "mappings",
    [FIGURE_STACKS] = "stacks",
    [FIGURE_STATIC_DATA] = "static_data",
    [FIGURE_FILES] = "files",
    [FIGURE_HEAPLEDGER] = "heapledger",
    [FIGURE_RSS] = "rss",
    [FIGURE_EMPTY_PAGES] = "empty_pages",
    [FIGURE_PINNED] = "pinned",
    [FIGURE_GAPS] = "gaps",
    [FIGURE_UNTOUCHED] = "untouched",
    [FIGURE_SWAPPED] = "swapped",
    [FIGURE_LAZY] = "lazy_free",
    [FIGURE_ARENAS] = "arenas",
    [FIGURE_ESTIMATED] = "estimated",
    [FIGURE_AGE] = "age_ms",
    [FIGURE_ALLOCATOR_ALLOCATED] = "allocator_allocated",
    [FIGURE_ALLOCATOR_FREE] = "allocator_free",
    [FIGURE_ALLOCATOR_METADATA] = "allocator_metadata",
    [FIGURE_ALLOCATOR_RESIDENT] = "allocator_resident",
};

const char *figures_key(enum figure_id figure)
{
    return KEYS[figure];
}

void figures_init(struct figures *figures)
{
    for (size_t i = 0; i < FIGURES; i++)
        figures->of[i] = FIGURES_UNKNOWN;
}

void figures_write(const struct figures *figures, struct profile *profile)
{
    char buffer[FIGURES * 48];
    struct text line = TEXT_IN(buffer);
    for (size_t i = 0; i < FIGURES; i++) {
        if (figures->of[i] < 0)
            continue;
        TEXT_JOIN(&line, " ", KEYS[i], "=");
        text_add_number(&line, (uint64_t)figures->of[i], 10);
    }
    profile_comment(profile, "#resident:%s", buffer);
}

bool figures_read(struct figures *figures, const struct profile *profile)
{
    figures_init(figures);
    for (const char *at = profile_find_comment(profile, "resident"); at != NULL;
         at = strchr(at, ' ')) {
        at += *at == ' ';
        for (size_t i = 0; i < FIGURES; i++) {
            size_t length = strlen(KEYS[i]);
            if (strncmp(at, KEYS[i], length) != 0 || at[length] != '=')
                continue;
            char *end;
            figures->of[i] = strtoll(at + length + 1, &end, 10);
            if (figures->of[i] < 0 || figures->of[i] > LARGEST || (*end != ' ' && *end != '\0'))
                return false;
        }
    }
    return figures->of[FIGURE_RSS] > 0;
}
