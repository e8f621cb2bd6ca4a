#include "source/feed.h"

#include "source/sources.h"

static char *load_sources(const struct feed *feed, struct profile *profile)
{
    return sources_read(feed->sources, feed->count, profile);
}

struct feed feed_of_sources(char *const *sources, size_t count)
{
    return (struct feed){.load = load_sources, .sources = sources, .count = count};
}
