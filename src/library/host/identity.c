#include "library/host/identity.h"

#include "common/base/os.h"

#include <errno.h>

static uint32_t pid;
static uint32_t incarnation;

void host_claim(void)
{
    pid = (uint32_t)OS_CALL(getpid);
    incarnation++;
}

uint32_t host_pid(void)
{
    return pid;
}

uint32_t host_incarnation(void)
{
    return incarnation;
}

bool host_is_caller(void)
{
    return OS_CALL(getpid) == pid;
}

bool host_thread_has_ended(uint32_t id)
{
    return OS_CALL(tgkill, pid, id, 0) == -ESRCH;
}
