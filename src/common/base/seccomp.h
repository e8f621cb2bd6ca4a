/* A seccomp filter passes from a service to the library and the dumper, and may kill whoever makes
 * a system call that it does not list. Ask here before any call that services commonly forbid.
 * Never allocates; keeps errno. */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

/* Whether the process would survive the call, such as SYS_ptrace; it may still fail. Under a filter
 * the first answer for each call takes a hidden child, which makes it with -1 for every argument.
 * So the library asks at start-up, while the host is small. */
bool seccomp_allows(long number);
