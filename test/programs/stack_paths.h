/* Calls a function under a stack that spells out the low bits of a number. */
#pragma once

#include "program.h"

#include <stdint.h>

typedef void path_leaf(void *argument);

static void descend(uint64_t path, int depth, path_leaf *leaf, void *argument);

static SITE void left(uint64_t path, int depth, path_leaf *leaf, void *argument)
{
    descend(path, depth, leaf, argument);
}

static SITE void right(uint64_t path, int depth, path_leaf *leaf, void *argument)
{
    descend(path, depth, leaf, argument);
}

static SITE void descend(uint64_t path, int depth, path_leaf *leaf, void *argument)
{
    if (depth == 0)
        leaf(argument);
    else if (path & 1)
        left(path >> 1, depth - 1, leaf, argument);
    else
        right(path >> 1, depth - 1, leaf, argument);
}

/* Different numbers give different stacks, but for a rare collision. */
static inline void call_under_stack(uint64_t number, path_leaf *leaf, void *argument)
{
    descend(number * 0x9e3779b97f4a7c15U >> 20, 32, leaf, argument);
}
