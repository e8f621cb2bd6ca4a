/* The library's ties to glibc. The loader refuses to start a program if any library names a version
 * of a symbol that is missing. So ours names none after 2.16, and finds the later ones itself. */
#pragma once

#include <link.h>

struct link_map *glibc_image(void);

/* Call first. Returns NULL, or the version of a glibc that is too old. */
const char *glibc_connect(void);
