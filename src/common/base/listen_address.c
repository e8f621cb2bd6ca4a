#include "common/base/listen_address.h"

#include "common/base/values.h"

#include <arpa/inet.h>
#include <string.h>

bool listen_address_parse(const char *text, union listen_address *address)
{
    size_t length;
    text = values_trim(text, &length);
    const char *colon = strrchr(text, ':');
    char name[INET6_ADDRSTRLEN + 2] = "";
    length = colon != NULL ? (size_t)(colon - text) : 0;
    uint64_t port;
    if (length >= sizeof name || !values_count(colon != NULL ? colon + 1 : text, &port) ||
        port > UINT16_MAX)
        return false;
    memcpy(name, text, length);
    if (length > 2 && name[0] == '[' && name[length - 1] == ']') {
        name[length - 1] = '\0';
        address->six =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        return inet_pton(AF_INET6, name + 1, &address->six.sin6_addr) == 1;
    }
    address->four = (struct sockaddr_in){.sin_family = AF_INET,
                                         .sin_port = htons((uint16_t)port),
                                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return length == 0 || values_is_word(name, "localhost") ||
           inet_pton(AF_INET, name, &address->four.sin_addr) == 1;
}
