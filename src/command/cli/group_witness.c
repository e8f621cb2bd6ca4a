#include "command/cli/group_witness.h"

#include "common/base/os.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_CHECK_MILLISECONDS = 10 };

/* Answers each signal's number with the id of its sender, or with -1 if it is not pending. */
static _Noreturn void answer(int socket)
{
    /* Under this command's name, `pkill heapledger` would look like a signal to the group. */
    prctl(PR_SET_NAME, "signal-witness");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(socket, STDIN_FILENO);
    OS_CALL(close_range, STDIN_FILENO + 1, ~0U, 0);
    for (int number; read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        siginfo_t signal;
        pid_t sender = sigtimedwait(&only, &signal, &(struct timespec){0}) > 0 ? signal.si_pid : -1;
        send(STDIN_FILENO, &sender, sizeof sender, MSG_NOSIGNAL);
    }
    _exit(0);
}

struct group_witness group_witness_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct group_witness){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        answer(ends[1]);
    struct group_witness witness = {pid, fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
    close(ends[0]);
    close(ends[1]);
    return witness;
}

/* Linux signals the newest member of a group first, so the witness has its copy by now. */
bool group_witness_has_had(const struct group_witness *witness, const siginfo_t *signal)
{
    if (send(witness->socket, &signal->si_signo, sizeof signal->si_signo, MSG_NOSIGNAL) < 0)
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

void group_witness_end(const struct group_witness *witness)
{
    close(witness->socket);
    if (witness->pid > 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}
