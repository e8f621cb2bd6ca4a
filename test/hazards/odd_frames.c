/* Takes seeded random paths through plain, alloca, over-aligned and mixed frames, and leaves some
 * by longjmp, so that stale return addresses lie all over the stack. The size of each block spells
 * out its path: a 1, then one base-4 digit for each frame. */
#include "hazard.h"
#include <alloca.h>
#include <setjmp.h>

enum { LONGEST_PATH = 6 };

typedef void step(size_t path, int left);
static step plain, with_alloca, over_aligned, with_both;
static step *const STEPS[] = {plain, with_alloca, over_aligned, with_both};

static jmp_buf start;

static size_t draw(size_t bound)
{
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 33) % bound;
}

NOIPA static void at_path_end(size_t path)
{
    free(opaque(malloc(path)));
    if (draw(4) == 0)
        longjmp(start, 1);
}

static inline __attribute__((always_inline)) void go_on(size_t path, int left, void *local)
{
    size_t next = draw(4);
    if (left == 0)
        at_path_end(path);
    else
        STEPS[next](path * 4 + next, left - 1);
    opaque(local);
}

NOIPA static void plain(size_t path, int left)
{
    char untouched[64];
    go_on(path, left, untouched);
}

NOIPA static void with_alloca(size_t path, int left)
{
    go_on(path, left, alloca(16 * draw(12) + 1));
}

NOIPA static void over_aligned(size_t path, int left)
{
    _Alignas(128) char untouched[16];
    go_on(path, left, untouched);
}

NOIPA static void with_both(size_t path, int left)
{
    _Alignas(64) char untouched[16];
    opaque(alloca(16 * draw(12) + 1));
    go_on(path, left, untouched);
}

int main(void)
{
    static int rounds;
    setjmp(start);
    while (rounds++ < 50000)
        go_on(1, (int)draw(LONGEST_PATH + 1), NULL);
    hazard_marker();
    return hazard_ok();
}
