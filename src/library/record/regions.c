#include "library/record/regions.h"

/* A cell's size has 44 bits. */
#define LONGEST_REGION ((uintptr_t)1 << 43)

struct region_node {
    struct region region;
    uint32_t cell;
    struct region_node *below;
    struct region_node *above;
};

struct change {
    struct regions *regions;
    struct blocks *blocks;
    uint32_t epoch; /* one for all, so that a snapshot sees a range or else what is left of it */
    bool whole;
};

static uint64_t rank_of(const struct region_node *node)
{
    return hash_word(node->region.start);
}

/* The link to the lowest region that ends after `address`, or NULL. */
static struct region_node **find(struct regions *regions, uintptr_t address)
{
    struct region_node **found = NULL;
    for (struct region_node **link = &regions->root; *link != NULL;) {
        bool after = (*link)->region.end > address;
        found = after ? link : found;
        link = after ? &(*link)->below : &(*link)->above;
    }
    return found;
}

static void link_in(struct regions *regions, struct region_node *node)
{
    uintptr_t start = node->region.start;
    struct region_node **link = &regions->root;
    while (*link != NULL && rank_of(*link) > rank_of(node))
        link = start < (*link)->region.start ? &(*link)->below : &(*link)->above;
    struct region_node **below = &node->below;
    struct region_node **above = &node->above;
    for (struct region_node *rest = *link; rest != NULL;) {
        if (rest->region.start < start) {
            *below = rest;
            below = &rest->above;
            rest = *below;
        } else {
            *above = rest;
            above = &rest->below;
            rest = *above;
        }
    }
    *below = *above = NULL;
    *link = node;
}

static void link_out(struct region_node **link)
{
    struct region_node *below = (*link)->below;
    struct region_node *above = (*link)->above;
    while (below != NULL && above != NULL) {
        if (rank_of(below) > rank_of(above)) {
            *link = below;
            link = &below->above;
            below = *link;
        } else {
            *link = above;
            link = &above->below;
            above = *link;
        }
    }
    *link = below != NULL ? below : above;
}

static void add(struct change *change, struct region region, uintptr_t start, uintptr_t end)
{
    struct regions *regions = change->regions;
    for (region.start = start; region.start < end; region.start = region.end) {
        region.end = MIN(end, region.start + LONGEST_REGION);
        if (regions->spare == NULL)
            regions->spare = arena_take(change->blocks->arena, sizeof *regions->spare);
        struct region_node *node = regions->spare;
        uint32_t cell = node != NULL ? blocks_take(change->blocks, &regions->cache) : 0;
        if (cell == 0) {
            change->whole = false;
            return;
        }
        regions->spare = node->above;
        *node = (struct region_node){.region = region, .cell = cell};
        link_in(regions, node);
        blocks_write(change->blocks, cell, change->epoch,
                     region.start | (uint64_t)CELL_MAPPING << CELL_KIND_SHIFT,
                     (struct block){.size = region.end - region.start,
                                    .site = region.site,
                                    .watched = region.owner == REGION_ALLOCATOR});
    }
}

static void drop(struct change *change, struct region_node **link)
{
    struct region_node *node = *link;
    link_out(link);
    blocks_release_in(change->blocks, &change->regions->cache, node->cell, change->epoch);
    node->above = change->regions->spare;
    change->regions->spare = node;
}

bool regions_assign(struct regions *regions, struct blocks *blocks, struct region region)
{
    lock_take(&regions->lock, LOCK_REGIONS);
    struct change change = {regions, blocks, blocks_epoch(blocks), true};
    for (uintptr_t at = region.start; at < region.end;) {
        struct region_node **link = find(regions, at);
        if (link == NULL || (*link)->region.start >= region.end)
            break;
        struct region old = (*link)->region;
        at = old.end;
        if (old.turn > region.turn && region.owner == REGION_NOBODY)
            continue;
        drop(&change, link);
        add(&change, old, old.start, region.start);
        add(&change, old, region.end, old.end);
    }
    if (region.owner != REGION_NOBODY)
        add(&change, region, region.start, region.end);
    lock_release(&regions->lock);
    return change.whole;
}

enum region_owner regions_owner(struct regions *regions, uintptr_t address)
{
    lock_take(&regions->lock, LOCK_REGIONS);
    struct region_node **link = find(regions, address);
    enum region_owner owner =
        link != NULL && (*link)->region.start <= address ? (*link)->region.owner : REGION_NOBODY;
    lock_release(&regions->lock);
    return owner;
}
