/* Parses the address that HTTP is served on. Never allocates, and asks no name server. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#define LISTEN_ADDRESS_FORMS "a port, or an address and a port such as 0.0.0.0:6060 or [::1]:6060"

union listen_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* 6060, :6060 and localhost:6060 all mean loopback. With port 0 the kernel picks one. */
bool listen_address_parse(const char *text, union listen_address *address);
