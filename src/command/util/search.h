/* Binary search of a sorted array. It is a macro so that the comparison is inlined: a scan searches
 * for each word of the host's memory. */
#pragma once

#include <stddef.h>

/* The lowest `index` below `count` for which `condition` holds, or `count` if there is none. The
 * macro declares `index`. Once the condition holds, it must hold for every higher index.
 *
 *     size_t first_above = SEARCH_FIRST(i, list.count, list.at[i].start > address);
 */
#define SEARCH_FIRST(index, count, condition)                                                      \
    __extension__({                                                                                \
        size_t search_low = 0;                                                                     \
        for (size_t search_high = (count); search_low < search_high;) {                            \
            const size_t index = search_low + (search_high - search_low) / 2;                      \
            if (condition)                                                                         \
                search_high = (index);                                                             \
            else                                                                                   \
                search_low = (index) + 1;                                                          \
        }                                                                                          \
        search_low;                                                                                \
    })
