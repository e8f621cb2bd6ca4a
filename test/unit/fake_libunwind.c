#include "fake_libunwind.h"

enum libunwind_result (*fake_libunwind_step)(struct libunwind_cursor *cursor);

bool libunwind_is_ready(void)
{
    return true;
}

bool libunwind_start(struct libunwind_cursor *cursor, bool cached)
{
    (void)cursor, (void)cached;
    return true;
}

enum libunwind_result libunwind_step(struct libunwind_cursor *cursor)
{
    return fake_libunwind_step(cursor);
}

bool libunwind_position(struct libunwind_cursor *cursor, struct registers *at)
{
    const uintptr_t *registers = cursor->registers;
    *at = (struct registers){registers[CPU_PC], registers[CPU_SP], registers[CPU_FP]};
    return true;
}

void libunwind_flush_cache(void)
{
}
