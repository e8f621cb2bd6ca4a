/* filtered kill|refuse NUMBER,... PROGRAM...: runs a program that may make only these system calls,
 * as systemd's SystemCallFilter= does without and with SystemCallErrorNumber=EPERM. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct sock_filter filter[BPF_MAXINSNS];
static struct sock_fprog program = {0, filter};

static void add(unsigned short code, unsigned value, unsigned char skip_if_false)
{
    filter[program.len++] = (struct sock_filter){code, 0, skip_if_false, value};
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 127;
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    for (char *at = argv[2]; *at != '\0'; at += *at == ',') {
        add(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)strtoul(at, &at, 10), 1);
        add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    }
    add(BPF_RET | BPF_K,
        strcmp(argv[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM, 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(argv[3], argv + 3);
    return 127;
}
