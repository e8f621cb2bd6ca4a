#include "command/cli/witnesses.h"

#include "common/base/os.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_CHECK_MILLISECONDS = 10 };

/* How long a sender may take to get from this process to a witness. */
#define SENDER_PATIENCE (50 * MILLISECOND)

struct question {
    int number;
    int nanoseconds; /* to wait for that signal */
};

/* Answers each question with the id of the signal's sender, or with -1 if it has not come. */
static _Noreturn void answer(int socket)
{
    /* Under this command's name, `pkill heapledger` would look like a signal to the group. */
    prctl(PR_SET_NAME, "signal-witness");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(socket, STDIN_FILENO);
    OS_CALL(close_range, STDIN_FILENO + 1, ~0U, 0);
    for (struct question asked; read(STDIN_FILENO, &asked, sizeof asked) == sizeof asked;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, asked.number);
        siginfo_t signal;
        struct timespec patience = {.tv_nsec = asked.nanoseconds};
        pid_t sender = sigtimedwait(&only, &signal, &patience) > 0 ? signal.si_pid : -1;
        send(STDIN_FILENO, &sender, sizeof sender, MSG_NOSIGNAL);
    }
    _exit(0);
}

static struct witness start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        answer(ends[1]);
    struct witness witness = {pid, fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
    close(ends[0]);
    close(ends[1]);
    return witness;
}

struct witnesses witnesses_start(void)
{
    struct witness outside = start();
    if (outside.pid > 0)
        setpgid(outside.pid, outside.pid);
    return (struct witnesses){start(), outside};
}

static bool has_had(const struct witness *witness, const siginfo_t *signal, bool waits)
{
    struct question question = {signal->si_signo, waits ? SENDER_PATIENCE : 0};
    if (send(witness->socket, &question, sizeof question, MSG_NOSIGNAL) < 0)
        return false;
    /* The group may have been stopped, and only this process continued. */
    while (poll(&(struct pollfd){witness->socket, POLLIN, 0}, 1, STOP_CHECK_MILLISECONDS) == 0) {
        siginfo_t stop = {0};
        if (waitid(P_PID, (id_t)witness->pid, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0)
            kill(witness->pid, SIGCONT);
    }
    pid_t sender;
    return read(witness->socket, &sender, sizeof sender) == sizeof sender &&
           sender == signal->si_pid;
}

/* Linux signals the newest member of a group first, so a signal to the group needs no wait. */
enum audience witnesses_ask(const struct witnesses *witnesses, const siginfo_t *signal)
{
    bool is_from_process = signal->si_code == SI_USER || signal->si_code == SI_QUEUE;
    bool outside = has_had(&witnesses->outside, signal, is_from_process);
    bool inside = has_had(&witnesses->inside, signal, outside);
    return !inside ? SENT_TO_US : outside ? SENT_TO_ALL : SENT_TO_GROUP;
}

static void end(const struct witness *witness)
{
    close(witness->socket);
    if (witness->pid > 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}

void witnesses_end(const struct witnesses *witnesses)
{
    end(&witnesses->inside);
    end(&witnesses->outside);
}
