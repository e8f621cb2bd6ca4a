#include "common/base/seccomp.h"

#include "common/base/assert.h"
#include "common/base/os.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_NUMBER = 512 };
enum seccomp_answer { NOT_ASKED, SURVIVES, KILLS };

static enum seccomp_answer try_in_child(long number)
{
    /* With exit signal 0, the child raises no SIGCHLD and is hidden from `wait`. */
    long child = OS_CALL(clone, 0);
    if (child == 0) {
        OS_CALL(rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
        OS_CALL(prctl, PR_SET_DUMPABLE, 0);
        cpu_system_call(number, -1, -1, -1, -1, -1, -1);
        OS_CALL(exit, 0);
    }
    int status = 0;
    long result = child;
    while (child > 0 && (result = OS_CALL(wait4, child, &status, __WCLONE, NULL)) == -EINTR)
        continue;
    return result < 0 ? NOT_ASKED : status == 0 ? SURVIVES : KILLS;
}

bool seccomp_allows(long number)
{
    static _Atomic enum seccomp_answer answers[MAX_NUMBER];
    ASSERT(number >= 0 && number < MAX_NUMBER);
    if (LOAD(&answers[number]) == NOT_ASKED)
        STORE(&answers[number],
              OS_CALL(prctl, PR_GET_SECCOMP) == 0 ? SURVIVES : try_in_child(number));
    return LOAD(&answers[number]) == SURVIVES;
}
