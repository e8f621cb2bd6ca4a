/* Hooks for what an allocator offers beside the C functions: the C++ operators, and jemalloc's
 * mallocx family.
 *
 * The library does not export these names. That would take the operators over from a libstdc++ that
 * needs no help, and convince programs that probe for mallocx that jemalloc is there. Instead, the
 * allocator's own definitions are redirected, if it has any. */
#pragma once

/* Call once, before the host has threads. Never allocates. */
void extended_hook(void);
