/* The layout of a version 1 ledger. Such files exist, so nothing here may ever change, and nothing
 * here depends on the present format. Parts that no profile needs are only padding. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    V1_HEADER_SIZE = 8192,
    V1_PAGE = 4096,
    V1_FIRST_SEGMENT = 1024, /* records; each later segment is as large as all before it */
    V1_SEGMENTS = 22,
    V1_MAX_TEXT = 4096,
    V1_SITE_UNKNOWN = 1,
    V1_PEAK_BYTES_BITS = 40,
    V1_JOURNAL_SHARES = 24,
};

enum v1_table_id { V1_CELLS, V1_SITES, V1_CONTEXTS, V1_FRAMES, V1_MODULES, V1_TEXTS, V1_TABLES };

/* The first contexts, and their frames. */
enum { V1_COMPLETE = 1, V1_TRUNCATED, V1_INCOMPLETE, V1_UNKNOWN, V1_ROOTS_END };

struct v1_table {
    uint32_t count;
    uint32_t ready;
    uint64_t segments[V1_SEGMENTS];
    char padding[8];
};

struct v1_header {
    char magic[8];
    uint32_t version, pid, parent, forked;
    int64_t inherited;
    uint64_t started, boot, capacity, key, interval, sample, max_memory, tick, events;
    uint32_t keep, near_limit, unwinder, scan, depth, unused, roots, is_root;
    uint32_t name, command, settings, checksum, allocator, warning, dormant, pauses;
    uint64_t round_started, seen;
    uint32_t repeat;
    char padding_1[4];
    uint32_t epoch, refresh_count;
    uint32_t peak_epoch, peak_number;
    char latest_snapshot[16];
    uint32_t round;
    uint8_t paused;
    char padding_2[27];
    int64_t live_bytes, live_peak;
    uint32_t live_round, threads;
    char padding_3[40];
    uint32_t wake, signals, growths, state, dumper, heartbeat, notice_state, frame_trie, text_trie;
    char padding_4[4];
    uint64_t extent, unwind_checked, unwind_mismatches, losses[16], overflows;
    uint32_t has_pools;
    char queue_scan_and_statistics[692];
    struct v1_table tables[V1_TABLES];
};

_Static_assert(offsetof(struct v1_header, checksum) == 148 &&
                   offsetof(struct v1_header, round) == 224 &&
                   offsetof(struct v1_header, losses) == 384 &&
                   offsetof(struct v1_header, tables) == 1216 && sizeof(struct v1_table) == 192,
               "these offsets were published");

enum { V1_HEAP, V1_MAPPING, V1_POOL, V1_NO_BLOCK };

struct v1_cell {
    uint64_t address : 48, size_high : 12, kind : 2, flagged : 1, dead : 1;
    uint32_t size_low, site, next, birth;
};

struct v1_site {
    uint32_t context, thread;
    uint64_t objects, space, temporaries, freed_since_peak, freed_before_snapshot;
    uint16_t size_class, kind;
    uint32_t labels;
    int32_t function;
    uint32_t round;
};

/* A context is a parent context and a frame. A frame is a module and an offset. */
struct v1_node {
    uint32_t parent, key, children, siblings[2];
};

#define V1_FRAME_GUESS (1U << 31) /* in a frame's module */
#define V1_TRIE_FACTOR 0x9e3779b97f4a7c15U

struct v1_module {
    uint32_t kind, path;
    uint64_t bias, code_start, code_end, code_offset, stamp, build_id_size;
    unsigned char build_id[40];
};

struct v1_text {
    uint32_t siblings[2], hash, length;
};

/* The journal starts at `capacity`. Two kinds of its sections refer to contexts. */
enum { V1_POINTS = 1, V1_EPOCHS, V1_SPANS, V1_STACKS, V1_MINIMA };

struct v1_point {
    int64_t time, total, bytes[V1_JOURNAL_SHARES];
    uint32_t contexts[V1_JOURNAL_SHARES];
};
