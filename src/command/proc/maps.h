/* The parser of /proc/PID/maps and smaps, which list a process's memory mappings. The kernel joins
 * neighbours that are alike, so one entry may hold the results of several calls of mmap. */
#pragma once

#include "command/util/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* From the line VmFlags of smaps. */
enum {
    MAPS_NO_RESERVE = 1 << 0,
    MAPS_NO_HUGE_PAGES = 1 << 1,
    MAPS_HUGETLB = 1 << 2,
    MAPS_WIPE_ON_FORK = 1 << 3,
    MAPS_DONT_DUMP = 1 << 4,
    MAPS_DEVICE = 1 << 5, /* reading it may act on hardware */
};

struct maps_entry {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* in the file */
    uint64_t inode;
    dev_t device;
    char
        *path; /* as the kernel shows it: empty, `[heap]`, or a path that may end in ` (deleted)` */
    bool readable, writable, executable, shared;

    /* Only smaps has these. The sizes are in bytes. */
    unsigned flags;
    uint64_t rss;
    uint64_t shared_rss; /* that other processes map too */
    uint64_t anonymous;  /* in a file's mapping, the private copies of pages */
    uint64_t swapped;
    uint64_t lazy_free; /* given up with MADV_FREE, and still resident */
};

/* In order of address. */
typedef VECTOR(struct maps_entry) maps_list;

/* For smaps the kernel walks the page tables, which takes far longer. */
enum maps_file { MAPS_PLAIN, MAPS_SMAPS };

/* These return 0 or a negative error. Either way, free the list. */
int maps_read(pid_t pid, enum maps_file which, maps_list *maps);
int maps_parse(FILE *file, maps_list *maps);

void maps_free(maps_list *maps);
