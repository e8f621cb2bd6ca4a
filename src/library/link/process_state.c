#include "library/link/process_state.h"

#include "common/base/os.h"
#include "common/base/text.h"

enum { TEXT_SIZE = 48 };

/* The file starts with `ID (NAME) STATE`, and only numbers follow. */
char process_state(uint32_t pid, const char *name)
{
    char text[TEXT_SIZE] = {0};
    const char *path = TEXT_OF(TEXT_SIZE, "/proc/", TEXT_DECIMAL(pid), "/stat");
    char *end = strrchr(os_read_text(path, text, sizeof text - 2), ')');
    if (end == NULL)
        return 0;
    *end = '\0';
    if (name != NULL && strcmp(text + strcspn(text, "(") + 1, name) != 0)
        return 0;
    return end[2];
}
