#include "command/util/token.h"

#include "command/util/text_file.h"

#include <string.h>

/* A token is padded with zeros to this size, so that comparing never needs its length. */
enum { TOKEN_SIZE = 4096 + 1 };

static const char *find_line(const struct text_file *file, const char **found)
{
    for (size_t i = 0; i < file->list.count; i++) {
        if (file->list.at[i][0] == '\0')
            continue;
        if (*found != NULL)
            return "it has more than one line";
        *found = file->list.at[i];
    }
    if (*found == NULL)
        return "it is empty";
    return strlen(*found) < TOKEN_SIZE ? NULL : "it is longer than the limit of 4096 bytes";
}

char *token_read(const char *path, char **token)
{
    AUTO(text_file_free) struct text_file file = {0};
    const char *line = NULL;
    const char *cause = text_file_read(path, &file);
    if (cause == NULL)
        cause = find_line(&file, &line);
    if (cause != NULL)
        return memory_format("cannot use the token file %s: %s", path, cause);
    *token = memcpy(NEW(char, TOKEN_SIZE), line, strlen(line) + 1);
    return NULL;
}

bool token_matches(const char *token, const char *offered)
{
    if (offered == NULL || strlen(offered) >= TOKEN_SIZE)
        return false;
    /* The terminator is compared too, so a prefix fails. `volatile` forbids an early exit. */
    volatile unsigned difference = 0;
    for (size_t i = 0, length = strlen(offered); i <= length; i++)
        difference |= (unsigned char)(token[i] ^ offered[i]);
    return difference == 0;
}
