#include "library/time/sigprof_guard.h"

#include "library/record/host.h"
#include "library/record/warn.h"
#include "library/time/cpu_timers.h"
#include "library/time/engine.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/gmon.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

/* The kernel's frame, with AVX-512, and our handler's. */
enum { SMALLEST_STACK = 6 * 1024 };

typedef sighandler_t handler_setter(int number, sighandler_t handler);

static struct {
    ENGINE_POINTER(sigaction)
    ENGINE_POINTER(setitimer)
    ENGINE_POINTER(sigwait)
    ENGINE_POINTER(sigwaitinfo)
    ENGINE_POINTER(sigtimedwait)
    ENGINE_POINTER(signalfd)
    ENGINE_POINTER(sigaltstack)
    ENGINE_POINTER(sigsuspend)
    ENGINE_POINTER(ppoll)
    ENGINE_POINTER(pselect)
    ENGINE_POINTER(epoll_pwait)
    ENGINE_POINTER(epoll_pwait2)
    ENGINE_POINTER(profil)
    ENGINE_POINTER(monstartup)
    int (*checked_ppoll)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *,
                         size_t);
    handler_setter *signal, *sysv_signal, *sigset;
} real;

static void give_up(enum queue_yield cause)
{
    clocks_stop(true);
    if (gate.header != NULL)
        STORE(&gate.header->queue.yielded, cause);
    WARN_ONCE(WARNING_TIME, host.name, " ", queue_yield_text(cause),
              ", so it gets no more CPU samples");
}

void courtesy_yield(void)
{
    give_up(QUEUE_SIGNAL_TAKEN);
}

/* Many programs reset every signal, and want nothing of this one. */
static bool stays_ours(int number, bool changes, sighandler_t handler)
{
    if (number != SIGPROF || !clocks_are_running())
        return false;
    if (changes && handler != SIG_DFL)
        courtesy_yield();
    return !changes || handler == SIG_DFL;
}

static int hook_sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!stays_ours(number, action != NULL, action != NULL ? action->sa_handler : SIG_DFL))
        return real.sigaction(number, action, previous);
    if (previous != NULL)
        *previous = clocks_previous_action();
    return 0;
}

#define SETTER_HOOK(name)                                                                          \
    static sighandler_t hook_##name(int number, sighandler_t handler)                              \
    {                                                                                              \
        return stays_ours(number, true, handler) ? SIG_DFL : real.name(number, handler);           \
    }

SETTER_HOOK(signal)
SETTER_HOOK(sysv_signal)
SETTER_HOOK(sigset)

static int hook_setitimer(__itimer_which_t which, const struct itimerval *timer,
                          struct itimerval *previous)
{
    if (which == ITIMER_PROF && timer != NULL && timerisset(&timer->it_value) &&
        clocks_are_running())
        courtesy_yield();
    return real.setitimer(which, timer, previous);
}

/* Among a few signals, it is one that the host expects. Among nearly all, it is not. */
static const sigset_t *without_ours(const sigset_t *set, sigset_t *copy)
{
    enum { FEW = 8 };
    if (set == NULL || sigismember(set, SIGPROF) != 1 || !clocks_are_running())
        return set;
    if (__builtin_popcountl(set->__val[0]) <= FEW) {
        courtesy_yield();
        return set;
    }
    *copy = *set;
    sigdelset(copy, SIGPROF);
    return copy;
}

static int hook_sigwait(const sigset_t *set, int *number)
{
    return real.sigwait(without_ours(set, &(sigset_t){0}), number);
}

static int hook_sigwaitinfo(const sigset_t *set, siginfo_t *signal)
{
    return real.sigwaitinfo(without_ours(set, &(sigset_t){0}), signal);
}

static int hook_sigtimedwait(const sigset_t *set, siginfo_t *signal, const struct timespec *time)
{
    return real.sigtimedwait(without_ours(set, &(sigset_t){0}), signal, time);
}

static int hook_signalfd(int fd, const sigset_t *set, int flags)
{
    return real.signalfd(fd, without_ours(set, &(sigset_t){0}), flags);
}

/* A tick that came while it was blocked would end a wait that unblocks it. */
static const sigset_t *with_ours(const sigset_t *mask, sigset_t *copy)
{
    if (mask == NULL || !clocks_are_running())
        return mask;
    *copy = *mask;
    sigaddset(copy, SIGPROF);
    return copy;
}

#define MASK with_ours(mask, &(sigset_t){0})

static int hook_sigsuspend(const sigset_t *mask)
{
    return real.sigsuspend(MASK);
}

static int hook_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *time,
                      const sigset_t *mask)
{
    return real.ppoll(fds, count, time, MASK);
}

static int hook_checked_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *time,
                              const sigset_t *mask, size_t room)
{
    return real.checked_ppoll(fds, count, time, MASK, room);
}

static int hook_pselect(int count, fd_set *readers, fd_set *writers, fd_set *others,
                        const struct timespec *time, const sigset_t *mask)
{
    return real.pselect(count, readers, writers, others, time, MASK);
}

static int hook_epoll_pwait(int fd, struct epoll_event *events, int count, int time,
                            const sigset_t *mask)
{
    return real.epoll_pwait(fd, events, count, time, MASK);
}

static int hook_epoll_pwait2(int fd, struct epoll_event *events, int count,
                             const struct timespec *time, const sigset_t *mask)
{
    return real.epoll_pwait2(fd, events, count, time, MASK);
}

static int hook_sigaltstack(const stack_t *stack, stack_t *previous)
{
    if (stack != NULL && !(stack->ss_flags & SS_DISABLE) && stack->ss_size < SMALLEST_STACK &&
        clocks_are_running())
        give_up(QUEUE_SMALL_STACK);
    return real.sigaltstack(stack, previous);
}

/* These two take the signal by calls inside glibc, as for gprof. */
static int hook_profil(unsigned short *counts, size_t size, size_t offset, unsigned scale)
{
    if (clocks_are_running())
        courtesy_yield();
    return real.profil(counts, size, offset, scale);
}

static void hook_monstartup(unsigned long start, unsigned long end)
{
    if (clocks_are_running())
        courtesy_yield();
    real.monstartup(start, end);
}

void courtesy_hook(void)
{
    static const struct engine_hook hooks[] = {
        ENGINE_HOOK(sigaction),
        ENGINE_HOOK(signal),
        ENGINE_HOOK(sysv_signal),
        ENGINE_HOOK(sigset),
        ENGINE_HOOK(setitimer),
        ENGINE_HOOK(sigwait),
        ENGINE_HOOK(sigwaitinfo),
        ENGINE_HOOK(sigtimedwait),
        ENGINE_HOOK(signalfd),
        ENGINE_HOOK(sigsuspend),
        ENGINE_HOOK(ppoll),
        ENGINE_HOOK(pselect),
        ENGINE_HOOK(epoll_pwait),
        ENGINE_HOOK(epoll_pwait2),
        ENGINE_HOOK(sigaltstack),
        ENGINE_HOOK(profil),
        ENGINE_HOOK(monstartup),
        {"__monstartup", (void *)hook_monstartup, &real.monstartup},
        {"__ppoll_chk", (void *)hook_checked_ppoll, &real.checked_ppoll},
        {"__sysv_signal", (void *)hook_sysv_signal, &real.sysv_signal},
        {"bsd_signal", (void *)hook_signal, &real.signal},
    };
    engine_redirect(hooks, COUNT_OF(hooks));
}
