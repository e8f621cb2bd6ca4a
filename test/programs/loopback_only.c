/* Preloaded into a server that has no option for it, makes it listen on 127.0.0.1 alone. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    const void *chosen = address.__sockaddr__;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address.__sockaddr__->sa_family == AF_INET) {
        four = *address.__sockaddr_in__;
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        chosen = &four;
    } else if (address.__sockaddr__->sa_family == AF_INET6) {
        six = *address.__sockaddr_in6__;
        six.sin6_addr = (struct in6_addr){.s6_addr = {[10] = 255, 255, 127, 0, 0, 1}};
        chosen = &six;
    }
    return (int)syscall(SYS_bind, fd, chosen, size);
}
