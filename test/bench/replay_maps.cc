// The standard containers that replay.c compares with the table of blocks.
#include "trace.h"

#include <map>
#include <unordered_map>

struct Block {
    uint64_t size;
    uint32_t site;
};

template <typename Map> static uint64_t replay(const event *events, size_t count)
{
    Map blocks;
    uint64_t freed = 0;
    for (const event *at = events; at != events + count; at++) {
        if (at->size != TRACE_FREE) {
            blocks[at->address] = Block{at->size, 1};
        } else if (auto found = blocks.find(at->address); found != blocks.end()) {
            freed += found->second.size;
            blocks.erase(found);
        }
    }
    return freed;
}

uint64_t replay_in_map(const event *events, size_t count)
{
    return replay<std::map<uint64_t, Block>>(events, count);
}

uint64_t replay_in_unordered_map(const event *events, size_t count)
{
    return replay<std::unordered_map<uint64_t, Block>>(events, count);
}
