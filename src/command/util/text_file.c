#include "command/util/text_file.h"

#include "common/base/os.h"
#include "common/base/values.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#define LARGEST (4 * MIB)
#define MARK "\xef\xbb\xbf"

static const char *convert(struct text_file *lines, size_t *size)
{
    size_t room = 2 * *size;
    char *converted = NEW(char, room + 1);
    char *from = lines->content;
    char *to = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool usable = (intptr_t)converter != -1;
    bool whole = usable && iconv(converter, &from, size, &to, &room) != (size_t)-1;
    if (usable)
        iconv_close(converter);
    free(lines->content);
    lines->content = converted;
    *size = (size_t)(to - converted);
    return whole ? NULL : "it cannot be read as UTF-16; save it as UTF-8";
}

static void split(struct text_file *lines)
{
    for (char *line = lines->content, *next; *line != '\0'; line = next) {
        char *end = line + strcspn(line, "\r\n");
        next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        /* Files that were joined have a mark at the start of each. */
        line += strncmp(line, MARK, strlen(MARK)) == 0 ? strlen(MARK) : 0;
        size_t length;
        line += values_trim(line, &length) - line;
        line[length] = '\0';
        *VECTOR_ADD(&lines->list) = line;
    }
}

const char *text_file_read(const char *path, struct text_file *lines)
{
    *lines = (struct text_file){.content = NEW(char, LARGEST + 2)};
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return os_error_text(-errno);
    size_t size = fread(lines->content, 1, LARGEST + 1, file);
    const char *fault = ferror(file)     ? os_error_text(-errno)
                        : size > LARGEST ? "it is larger than the limit of 4 MiB"
                                         : NULL;
    fclose(file);
    if (fault == NULL &&
        (memcmp(lines->content, "\xff\xfe", 2) == 0 || memcmp(lines->content, "\xfe\xff", 2) == 0))
        fault = convert(lines, &size);
    if (fault == NULL && strlen(lines->content) != size)
        fault = "it is not a text file";
    if (fault == NULL)
        split(lines);
    return fault;
}

void text_file_free(struct text_file *lines)
{
    free(lines->content);
    free(lines->list.at);
}
