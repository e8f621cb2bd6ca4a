#include "command/symbol/host_code.h"

#include "command/proc/process.h"
#include "command/profile/wrappers.h"
#include "command/symbol/location.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#define GENERATED_NAME "[generated]"

/* The count in a corrupt ledger must not have us open files for hours. */
enum { MAX_MODULES = 1 << 16 };

void host_code_init(struct host_code *code, const struct reader *reader, const struct reader *host,
                    pid_t pid)
{
    const struct ledger_header *header = host->view.header;
    struct stat ledger = {0};
    fstat(host->fd, &ledger);
    *code = (struct host_code){
        .reader = reader,
        .pid = pid,
        .generated = {.are_calls = reader == host},
        .writer = {pid, (pid_t)(header->pid & INT32_MAX), ledger.st_uid, header->started}};
}

static void open_new_modules(struct host_code *code)
{
    while (code->modules.count < MAX_MODULES) {
        const struct ledger_module *record =
            reader_record(code->reader, LEDGER_MODULES, (uint32_t)code->modules.count + 1);
        if (record == NULL || ACQUIRE(&record->kind) == 0)
            return;
        struct host_module *module = memset(VECTOR_ADD(&code->modules), 0, sizeof *module);
        memcpy(&module->record, record, sizeof *record);
        struct identity identity = identity_of_module(&module->record);
        char buffer[LEDGER_MAX_TEXT + 1];
        const char *path = reader_text(code->reader, module->record.path, buffer);
        uint32_t kind = LOAD(&module->record.kind);
        code->has_generated |= kind == MODULE_ANONYMOUS;
        module->path = memory_copy_string(kind >= MODULE_ANONYMOUS ? GENERATED_NAME : path);
        if (kind == MODULE_REPORTED)
            module->function = memory_copy_string(path);
        else if (kind < MODULE_ANONYMOUS)
            module->symbols =
                symbols_open_module(&identity, module_source_of(&module->record, path, code->pid));
    }
}

void host_code_open_modules(struct host_code *code)
{
    open_new_modules(code);
    if (!code->has_generated)
        return;
    for (; code->frames_followed < code->reader->counts[LEDGER_FRAMES]; code->frames_followed++) {
        uint64_t offset;
        const struct host_module *module =
            host_code_module_of(code, code->frames_followed, &offset);
        if (module != NULL && LOAD(&module->record.kind) == MODULE_ANONYMOUS)
            generated_names_add(&code->generated, module->record.bias + offset);
    }
    struct process host;
    if (!code->generated.map.is_open && process_read(code->pid, &host))
        code->writer.user = host.owner;
    generated_names_refresh(&code->generated, code->writer);
}

const struct host_module *host_code_module_of(const struct host_code *code, uint32_t frame,
                                              uint64_t *offset)
{
    const struct ledger_frame *record = reader_record(code->reader, LEDGER_FRAMES, frame);
    if (frame < ROOTS_END || record == NULL)
        return NULL;
    size_t index = (size_t)(ACQUIRE(&record->module) & ~FRAME_GUESS) - 1;
    *offset = UNTRUSTED(record->address);
    return index < code->modules.count ? &code->modules.at[index] : NULL;
}

/* The functions at an address in a module's file. There are none if `module` is NULL. */
static const struct symbol_place *find_place(const struct host_module *module, uint64_t offset)
{
    static const struct symbol_place none;
    return module != NULL && module->symbols != NULL ? symbols_find(module->symbols, offset)
                                                     : &none;
}

bool host_code_name_next_frame(struct host_code *code)
{
    if (code->frames_named >= code->reader->counts[LEDGER_FRAMES])
        return false;
    uint64_t offset = 0;
    const struct host_module *module = host_code_module_of(code, code->frames_named++, &offset);
    find_place(module, offset);
    return true;
}

bool host_code_is_wrapper(const struct host_code *code, uint32_t frame)
{
    uint64_t offset;
    const struct host_module *module = host_code_module_of(code, frame, &offset);
    if (module == NULL || module->symbols == NULL)
        return false;
    const struct symbol_place *place = find_place(module, offset);
    for (size_t i = 0; i < place->count; i++)
        if (!wrappers_include(place->lines[i].name, place->lines[i].file))
            return false;
    return place->count > 0 || wrappers_include(text_base_name(module->path), "");
}

char *host_code_site_name(const struct host_code *code, uint32_t context)
{
    const struct ledger_node *node;
    for (; (node = reader_record(code->reader, LEDGER_CONTEXTS, context)) != NULL;
         context = node->parent < context ? node->parent : 0) {
        uint32_t frame = ACQUIRE(&node->key);
        uint64_t offset;
        const struct host_module *module = host_code_module_of(code, frame, &offset);
        if (module == NULL || (host_code_is_wrapper(code, frame) && node->parent >= ROOTS_END))
            continue;
        const struct symbol_place *place = find_place(module, offset);
        for (size_t i = 0; i < place->count; i++) {
            const struct symbol_line *line = &place->lines[i];
            if (line->name[0] != '\0' &&
                (i + 1 == place->count || !wrappers_include(line->name, line->file)))
                return memory_format("%s%s", line->name,
                                     strchr(line->name, '(') != NULL ? "" : "()");
        }
        return memory_format("%s+0x%" PRIx64 "()", text_base_name(module->path), offset);
    }
    return memory_copy_string("[unknown]");
}

const struct symbol_line *host_code_inlined_at(const struct host_code *code, uint32_t frame,
                                               int32_t distance)
{
    uint64_t offset = 0;
    const struct host_module *module = host_code_module_of(code, frame, &offset);
    const struct symbol_place *own = find_place(module, offset);
    const struct symbol_place *entered = find_place(module, offset + (uint64_t)distance);
    if (own->count != 1 || own->lines[0].line != 0 || entered->count != 1)
        return NULL;
    /* The compiler names a clone of a function by appending a dot and a suffix. */
    const char *symbol = own->lines[0].system_name;
    size_t length = strcspn(symbol, ".");
    bool same = strncmp(symbol, entered->lines[0].system_name, length) == 0 &&
                strchr(".", entered->lines[0].system_name[length]) != NULL;
    return same ? NULL : entered->lines;
}

struct symbols *host_code_program(const struct host_code *code)
{
    VECTOR_FOR_EACH (module, &code->modules)
        if (LOAD(&module->record.kind) == MODULE_PROGRAM)
            return module->symbols;
    return NULL;
}

void host_code_add_mappings(const struct host_code *code, struct profile *profile)
{
    VECTOR_FOR_EACH (module, &code->modules) {
        struct identity identity = identity_of_module(&module->record);
        char id[BUILD_ID_TEXT_SIZE];
        *VECTOR_ADD(&profile->mappings) = (struct mapping){
            .start = module->record.bias + module->record.code_start,
            .limit = module->record.bias + module->record.code_end,
            .file_offset = module->record.code_offset,
            .path = profile_text(profile, module->path),
            .build_id = profile_text(profile, identity_build_id_text(&identity, id)),
        };
    }
}

static uint32_t add_root(struct profile *profile, uint32_t frame)
{
    const char *name = frame == ROOT_TRUNCATED    ? "[truncated]"
                       : frame == ROOT_INCOMPLETE ? "[incomplete]"
                                                  : "[unknown]";
    uint32_t location = profile_add_location(profile, 0, 0);
    profile_add_line(profile, location_marker(profile, name));
    return location;
}

uint32_t host_code_add_location(const struct host_code *code, struct profile *profile,
                                uint32_t frame)
{
    uint64_t offset;
    const struct host_module *module = host_code_module_of(code, frame, &offset);
    if (module == NULL)
        return add_root(profile, frame);
    size_t index = (size_t)(module - code->modules.at);
    uint64_t address = module->record.bias + offset;
    uint32_t location = profile_add_location(profile, (uint32_t)index + 1, address);
    struct generated_address generated = {address, module->function != NULL, {module->function}};
    if (module->function == NULL && module->symbols == NULL)
        generated = generated_names_find(&code->generated, address);
    if (generated.count > 0 && generated.names[0][0] != '\0') {
        profile_add_line(profile, location_generated(profile, generated.names, generated.count));
        return location;
    }
    const struct symbol_place *place = find_place(module, offset);
    if (place->gap != NULL)
        location_note_gap(profile, module->path, place->gap);
    for (size_t i = 0; i < MAX(place->count, (size_t)1); i++) {
        struct symbol_line line =
            i < place->count ? place->lines[i] : (struct symbol_line){"", "", "", 0, 0};
        char name[NAME_MAX + 32];
        if (line.name[0] == '\0') {
            snprintf(name, sizeof name, "%.255s+0x%" PRIx64, text_base_name(module->path),
                     module->symbols != NULL ? offset : address);
            line.name = name;
        }
        profile->mappings.at[index].has_lines |= line.line != 0 && place->gap == NULL;
        profile_add_line(profile, location_line(profile, &line));
    }
    const struct ledger_frame *record = ledger_record(&code->reader->view, LEDGER_FRAMES, frame);
    if (LOAD(&record->module) & FRAME_GUESS)
        profile_add_line(profile, location_marker(profile, LOCATION_GUESSED));
    return location;
}

void host_code_free(struct host_code *code)
{
    VECTOR_FOR_EACH (module, &code->modules) {
        if (module->symbols != NULL)
            symbols_close(module->symbols);
        free(module->path);
        free(module->function);
    }
    free(code->modules.at);
    generated_names_free(&code->generated);
}
