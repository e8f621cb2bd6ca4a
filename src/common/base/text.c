#include "common/base/text.h"

#include "common/base/os.h"

#include <errno.h>

static const char DIGITS[] = "0123456789abcdef";

struct text text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){.start = buffer, .capacity = capacity};
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    size_t room = text->capacity - 1 - text->length;
    if (length > room) {
        length = room;
        text->cut = true;
    }
    memcpy(text->start + text->length, bytes, length);
    text->length += length;
    text->start[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_add_all(struct text *text, const char *const *strings)
{
    for (; *strings != NULL; strings++)
        text_add(text, *strings);
}

const char *text_concat(char *buffer, size_t capacity, const char *const *strings)
{
    struct text text = text_in(buffer, capacity);
    text_add_all(&text, strings);
    return buffer;
}

const char *text_format_number(char buffer[TEXT_NUMBER_SIZE], uint64_t number, unsigned base)
{
    char *at = buffer + TEXT_NUMBER_SIZE - 1;
    do
        *--at = DIGITS[number % base];
    while ((number /= base) != 0);
    return at;
}

void text_add_number(struct text *text, uint64_t number, unsigned base)
{
    text_add(text, base == 16 ? TEXT_HEX(number) : TEXT_DECIMAL(number));
}

size_t text_printable(const char *bytes, size_t length)
{
    const unsigned char *at = (const unsigned char *)bytes;
    if (at[0] < 0x80)
        return at[0] >= ' ' && at[0] != 0x7f;
    size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || size > length)
        return 0;
    uint32_t code = at[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    static const uint32_t min_code[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool reorders_lines = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool valid = code >= min_code[size] && code <= 0x10ffff && (code & 0xfffe) != 0xfffe;
    return valid && !surrogate && !reorders_lines ? size : 0;
}

void text_add_escaped(struct text *text, const char *bytes, size_t length)
{
    for (size_t at = 0, size; at < length; at += size) {
        size = text_printable(bytes + at, length - at);
        if (size > 0) {
            text_add_bytes(text, bytes + at, size);
            continue;
        }
        unsigned char byte = (unsigned char)bytes[at];
        const char escape[] = {'\\', 'x', DIGITS[byte >> 4], DIGITS[byte & 15]};
        text_add_bytes(text, escape, sizeof escape);
        size = 1;
    }
}

size_t text_fitting(const char *string, size_t room)
{
    size_t length = strnlen(string, room);
    for (int steps = 0; steps < 3 && length > 0 && (string[length] & 0xc0) == 0x80; steps++)
        length--;
    return length;
}

void text_add_file_name(struct text *text, const char *name, size_t room)
{
    size_t start = text->length;
    for (size_t left = strlen(name), size; left > 0; name += size, left -= size) {
        size = text_printable(name, left);
        bool is_letter = (unsigned)((*name | ' ') - 'a') < 26;
        bool kept = size > 1 || is_letter || strchr("0123456789._+-", *name) != NULL;
        size = MAX(size, (size_t)1);
        if (text->length - start + size > room)
            break;
        text_add_bytes(text, kept ? name : "_", size);
    }
    if (text->length == start)
        text_add(text, "_");
}

static void add_relative(struct text *text, const char *path)
{
    while (text_starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    if (path[0] != '\0' && strcmp(path, ".") != 0)
        TEXT_JOIN(text, text->start[text->length - 1] == '/' ? "" : "/", path);
}

void text_add_under(struct text *text, const char *folder, const char *path)
{
    text_add(text, path[0] == '/' ? path : folder);
    if (path[0] != '/')
        add_relative(text, path);
}

int text_add_absolute(struct text *text, const char *path)
{
    if (path[0] == '/') {
        text_add(text, path);
    } else {
        char *end = text->start + text->length;
        long size = OS_CALL(getcwd, end, text->capacity - text->length);
        if (size < 0 || end[0] != '/') {
            end[0] = '\0';
            return size < 0 ? (int)size : -ENOENT;
        }
        text->length += (size_t)size - 1;
        add_relative(text, path);
    }
    return text->cut ? -ENAMETOOLONG : 0;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool text_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}
