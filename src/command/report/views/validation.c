#include "command/report/views/validation.h"

#include "command/util/json.h"
#include "command/util/memory.h"
#include "command/util/terminal.h"

void validation_print(const char *path, const char *kind, const char *damage, bool is_json)
{
    AUTO_FREE char *name = terminal_escape(path);
    if (is_json) {
        struct json *json = json_open(stdout);
        json_string(json, "file", name);
        json_string(json, "kind", kind);
        json_string(json, "fault", damage);
        json_close(json);
    } else if (damage != NULL) {
        printf("%s: a faulty %s: %s\n", name, kind, damage);
    } else {
        printf("%s: a sound %s\n", name, kind);
    }
}
