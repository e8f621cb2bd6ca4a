#include "library/record/high_heap.h"

#include "common/base/os.h"
#include "common/base/values.h"
#include "library/libc/image.h"

#include <sys/prctl.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_CODE = 26,
    STAT_STACK = 28,
    STAT_DATA = 45,
    STAT_BREAK = 47,
    STAT_ARGUMENTS,
    STAT_ENVIRONMENT = 50,
    STAT_FIELDS = 52,
};

/* About where the kernel puts a position-independent program, with terabytes free above. */
#define HIGH_BASE ((uint64_t)0x5555 << 32)

static bool read_stat(uint64_t fields[STAT_FIELDS])
{
    static char text[2048];
    char *space = strrchr(os_read_text("/proc/self/stat", text, sizeof text), ')');
    space = space != NULL ? strchr(space, ' ') : NULL;
    for (size_t i = STAT_STATE; i < STAT_FIELDS; i++) {
        const char *field = space;
        if (space == NULL || (space = strchr(field + 1, ' ')) == NULL)
            return false;
        *space = '\0';
        values_count(field + 1, &fields[i]);
    }
    return true;
}

void high_heap_init(void)
{
    uint64_t low = (uint64_t)OS_CALL(brk, 0);
    uint64_t fields[STAT_FIELDS] = {0};
    if (low > UINT32_MAX || !read_stat(fields) || fields[STAT_BREAK] != low)
        return;
    /* This is the one way to set the break that needs no capability. It sets the rest too. */
    struct prctl_mm_map map = {
        .start_code = fields[STAT_CODE],
        .end_code = fields[STAT_CODE + 1],
        .start_data = fields[STAT_DATA],
        .end_data = fields[STAT_DATA + 1],
        .start_brk = HIGH_BASE + low,
        .brk = HIGH_BASE + low,
        .start_stack = fields[STAT_STACK],
        .arg_start = fields[STAT_ARGUMENTS],
        .arg_end = fields[STAT_ARGUMENTS + 1],
        .env_start = fields[STAT_ENVIRONMENT],
        .env_end = fields[STAT_ENVIRONMENT + 1],
        .exe_fd = UINT32_MAX,
    };
    /* glibc keeps a copy of the break, which its brk brings up to date. */
    int (*set_break)(void *) = image_function(image_of_glibc(), "brk");
    if (OS_CALL(prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) == 0)
        set_break((void *)map.brk);
}
