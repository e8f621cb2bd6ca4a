#include "command/dumper/guest.h"

#include "command/util/file.h"
#include "common/base/os.h"
#include "common/base/seccomp.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define OOM_SCORE_FILE "/proc/self/oom_score_adj"
#define USUAL_STACK (8 * MIB)

enum { USUAL_TIMER_SLACK = 50000 /* nanoseconds */, USUAL_IO_LEVEL = 4 };

bool guest_is_real_time(void)
{
    int policy = sched_getscheduler(0);
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* A real-time host may never leave the CPUs that it is bound to. Those of the first process are the
 * ones that the system keeps for ordinary work. */
static void leave_cpus_of_host(void)
{
    cpu_set_t host, ordinary, others;
    if (sched_getaffinity(0, sizeof host, &host) != 0 ||
        sched_getaffinity(1, sizeof ordinary, &ordinary) != 0)
        return;
    CPU_XOR(&others, &ordinary, &host);
    CPU_AND(&others, &others, &ordinary);
    if (CPU_COUNT(&others) > 0 && seccomp_allows(SYS_sched_setaffinity))
        sched_setaffinity(0, sizeof others, &others);
}

static void give_up_priority(void)
{
    if (guest_is_real_time() && seccomp_allows(SYS_sched_setscheduler)) {
        leave_cpus_of_host();
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    }
    if (getpriority(PRIO_PROCESS, 0) < 0 && seccomp_allows(SYS_setpriority))
        setpriority(PRIO_PROCESS, 0, 0);
    unsigned long io = (unsigned long)MAX(0L, OS_CALL(ioprio_get, IOPRIO_WHO_PROCESS, 0));
    bool is_high =
        IOPRIO_PRIO_CLASS(io) == IOPRIO_CLASS_RT ||
        (IOPRIO_PRIO_CLASS(io) == IOPRIO_CLASS_BE && IOPRIO_PRIO_DATA(io) < USUAL_IO_LEVEL);
    if (is_high && seccomp_allows(SYS_ioprio_set))
        OS_CALL(ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
    prctl(PR_SET_TIMERSLACK, USUAL_TIMER_SLACK);
}

/* The dumper can be replaced, so it needs none of its host's protection. */
static void give_up_oom_protection(void)
{
    char score[8];
    if (file_read_start(score, sizeof score, OOM_SCORE_FILE) == 0 || score[0] != '-')
        return;
    AUTO_CLOSE int fd = open(OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
    file_write_all(fd, "0", 1);
}

static void raise_limit(unsigned resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur < wanted)
        setrlimit(resource, &(struct rlimit){MIN(wanted, limit.rlim_max), limit.rlim_max});
}

static void reset_signals(void)
{
    /* A service manager signals all of a service's processes, and the final profiles are written
     * after that. A crash still kills the dumper, as the kernel overrides the mask for those. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* While SIGCHLD is ignored, for one, children cannot be waited for. */
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    file_survive_shrinking();
}

void guest_settle(void)
{
    reset_signals();
    give_up_priority();
    static const unsigned resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA,
                                         RLIMIT_CPU};
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        raise_limit(resources[i], RLIM_INFINITY);
    raise_limit(RLIMIT_STACK, USUAL_STACK);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_RDONLY);
    give_up_oom_protection();
    /* The mask still decides who else may read profiles. */
    umask(umask(0) & (S_IRWXG | S_IRWXO));
    /* Our children parse foreign files, and should have their addresses randomized. */
    if (seccomp_allows(SYS_personality))
        personality(PER_LINUX);
    /* The host's folder could not be unmounted while we are in it. */
    OS_CALL(chdir, "/");
    /* A program that is run through /proc/self/exe is named "exe". */
    prctl(PR_SET_NAME, "heapledger");
    /* Each further malloc arena would reserve 64 MiB of an address space that may be limited. */
    mallopt(M_ARENA_MAX, 1);
}
