/* A trace is a file of events. The benchmark replays one through each kind of table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TRACE_FREE UINT64_MAX

struct event {
    uint64_t address;
    uint64_t size; /* or TRACE_FREE */
};

#ifdef __cplusplus
extern "C" {
#endif

/* Each returns the bytes that the frees found, which must agree. */
uint64_t replay_in_map(const struct event *events, size_t count);
uint64_t replay_in_unordered_map(const struct event *events, size_t count);

#ifdef __cplusplus
}
#endif
