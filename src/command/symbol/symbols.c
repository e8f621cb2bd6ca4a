#include "command/symbol/symbols.h"

#include "command/symbol/debug_info.h"
#include "command/symbol/line_cache.h"
#include "command/symbol/loaded_symbols.h"
#include "command/symbol/symtab.h"
#include "command/util/interner.h"
#include "common/base/assert.h"
#include "common/base/text.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <string.h>

/* Unused modules are kept for later hosts, as a build runs the same few programs many times. */
enum { MAX_IDLE = 64 };

struct symbols {
    struct identity identity;
    struct symbols *next; /* these two are under the cache's lock */
    size_t users;

    pthread_mutex_t lock;
    bool is_c_library;
    bool has_symtab;
    bool has_info;
    bool has_tried_cache;
    const char *symtab_gap;
    struct debug_paths paths; /* in `texts` */
    struct elf_file binary;
    struct elf_file debug;
    struct symtab symtab;
    struct debug_info *info;
    struct line_cache lines; /* open only for the C library */
    struct interner texts;
    struct map by_address;
    VECTOR(struct symbol_place *) places;
};

/* The open modules, latest first. Its lock is never held together with a module's. */
static struct {
    pthread_mutex_t lock;
    struct symbols *first;
    _Atomic int deferrals; /* not under the lock */
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void destroy(struct symbols *symbols)
{
    VECTOR_FOR_EACH (place, &symbols->places)
        free(*place);
    free(symbols->places.at);
    map_free(&symbols->by_address);
    interner_free(&symbols->texts);
    line_cache_close(&symbols->lines);
    debug_info_close(symbols->info);
    symtab_free(&symbols->symtab);
    elf_file_close(&symbols->debug);
    elf_file_close(&symbols->binary);
    pthread_mutex_destroy(&symbols->lock);
    free(symbols);
}

static bool is_readable(const struct symbols *symbols)
{
    return symbols_has_file(symbols) && !elf_file_has_changed(&symbols->binary) &&
           !elf_file_has_changed(&symbols->debug);
}

static struct symbols *create(const struct identity *identity, struct module_source source)
{
    struct symbols *symbols = NEW(struct symbols, 1);
    symbols->identity = *identity;
    pthread_mutex_init(&symbols->lock, NULL);
    const char *name = text_base_name(source.path);
    symbols->is_c_library =
        text_starts_with(name, "libc.so.") || text_starts_with(name, "ld-linux");
    elf_file_open_module(&symbols->binary, source, identity);
    if (!elf_file_section(&symbols->binary, ".debug_info"))
        elf_file_open_debug(&symbols->debug, &symbols->binary, source.path, identity);
    if (!symbols_has_file(symbols))
        loaded_symbols_read(&symbols->symtab, source, identity);
    symbols->paths.module = interner_string(&symbols->texts, source.path);
    return symbols;
}

/* A stripped copy has the same build id as its original, and must not stand in for it. */
static bool can_reuse(const struct symbols *known, const struct identity *identity,
                      const char *path)
{
    struct stat file;
    return memcmp(&known->identity, identity, sizeof *identity) == 0 &&
           (stat(path, &file) != 0 || file.st_size == known->binary.status.st_size) &&
           is_readable(known);
}

struct symbols *symbols_open_module(const struct identity *identity, struct module_source source)
{
    pthread_mutex_lock(&cache.lock);
    struct symbols **link = &cache.first;
    while (*link != NULL && !can_reuse(*link, identity, source.path))
        link = &(*link)->next;
    struct symbols *symbols = *link;
    if (symbols != NULL)
        *link = symbols->next;
    else
        symbols = create(identity, source);
    symbols->next = cache.first;
    cache.first = symbols;
    symbols->users++;
    pthread_mutex_unlock(&cache.lock);
    return symbols;
}

void symbols_close(struct symbols *symbols)
{
    pthread_mutex_lock(&cache.lock);
    ASSERT(symbols->users > 0);
    symbols->users--;
    size_t idle = 0;
    for (struct symbols **link = &cache.first, *at; (at = *link) != NULL;) {
        if (at->users == 0 && (!symbols_has_file(at) || ++idle > MAX_IDLE)) {
            *link = at->next;
            destroy(at);
        } else {
            link = &at->next;
        }
    }
    pthread_mutex_unlock(&cache.lock);
}

void symbols_set_shared_file(struct symbols *symbols, const char *path)
{
    pthread_mutex_lock(&symbols->lock);
    symbols->paths.shared = interner_string(&symbols->texts, path);
    pthread_mutex_unlock(&symbols->lock);
}

/* Returns whether the table, and any files, can be read. */
static bool load_symtab(struct symbols *symbols)
{
    if (!is_readable(symbols))
        return !symbols_has_file(symbols);
    if (!symbols->has_symtab && !symtab_load(&symbols->symtab, &symbols->binary, &symbols->debug))
        symbols->symtab_gap =
            "its MiniDebugInfo cannot be unpacked: it is damaged, or needs liblzma.so.5";
    symbols->has_symtab = true;
    return true;
}

static void load_dwarf(struct symbols *symbols)
{
    if (symbols->has_info || LOAD(&cache.deferrals) != 0)
        return;
    /* Unpacking all of glibc's DWARF would add a tenth of a second to every program's exit. */
    symbols->info = debug_info_open(&symbols->binary, symbols->paths, symbols->is_c_library);
    if (symbols->info == NULL)
        symbols->info = debug_info_open(&symbols->debug, symbols->paths, symbols->is_c_library);
    symbols->has_info = true;
}

/* Nearly every stack passes through glibc, and unpacking even the start of its DWARF takes several
 * times as long as all else that is done for a small program. */
static void open_line_cache(struct symbols *symbols)
{
    if (symbols->has_tried_cache || !symbols->is_c_library)
        return;
    symbols->has_tried_cache = true;
    const struct elf_file *file = symbols->debug.elf != NULL ? &symbols->debug : &symbols->binary;
    if (elf_file_section(file, ".debug_info"))
        line_cache_open(&symbols->lines, &symbols->identity, file);
}

static size_t find_in_dwarf(struct symbols *symbols, uint64_t address, const char **gap,
                            struct source_frame frames[MAX_INLINED])
{
    load_dwarf(symbols);
    if (symbols->info == NULL)
        return 0;
    size_t count = debug_info_find(symbols->info, address, gap, frames);
    /* Stacks through glibc stay as long with its debug file as without. */
    if (symbols->is_c_library && count > 1) {
        frames[0] = frames[count - 1];
        count = 1;
    }
    if (*gap == NULL)
        line_cache_add(&symbols->lines, address, count > 0 ? frames : NULL);
    return count;
}

/* Demangles C++ and Rust, without parameters, and drops what compilers and linkers append, such as
 * `.cold` or `@@VERSION`. The caller frees the result. */
static char *demangle(const char *symbol)
{
    static const char *const suffixes[] = {
        "@",          ".cold",  ".part.",      ".isra.",   ".constprop.",
        ".lto_priv.", ".llvm.", ".localalias", ".__uniq.",
    };
    char *plain = memory_copy_string(symbol);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(plain, suffixes[i]);
        /* Rust's older mangling writes :: as two dots, so `a..cold` is a path. */
        if (suffix != NULL && suffix != plain && suffix[-1] != '.')
            *suffix = '\0';
    }
    /* Rust first, as its older mangling is also valid C++. */
    char *name = rust_demangle(plain, DMGL_NO_OPTS);
    if (name == NULL)
        name = cplus_demangle_v3(plain, DMGL_ANSI);
    if (name == NULL)
        return plain;
    free(plain);
    return name;
}

/* Frees `text`, and returns a copy that lasts as long as the module. */
static const char *intern(struct symbols *symbols, char *text)
{
    const char *kept = interner_string(&symbols->texts, text);
    free(text);
    return kept;
}

static struct symbol_line describe(struct symbols *symbols, const struct source_frame *frame)
{
    const char *symbol = frame->symbol != NULL ? frame->symbol : "";
    const char *file = frame->file != NULL ? frame->file : "";
    bool relative =
        file[0] != '/' && file[0] != '\0' && frame->folder != NULL && frame->folder[0] == '/';
    return (struct symbol_line){
        .name = intern(symbols, demangle(symbol)),
        .system_name = interner_string(&symbols->texts, symbol),
        .file = relative ? intern(symbols, memory_format("%s/%s", frame->folder, file))
                         : interner_string(&symbols->texts, file),
        .line = frame->line,
        .start_line = frame->start_line,
    };
}

static struct symbol_place *look_up(struct symbols *symbols, uint64_t address)
{
    struct source_frame frames[MAX_INLINED];
    struct line_cache_entry cached;
    bool is_cached = false;
    size_t count = 0;
    bool readable = load_symtab(symbols);
    const char *gap = readable ? symbols->symtab_gap : "its file has been rewritten";
    if (!symbols_has_file(symbols) && symbols->paths.module[0] == '/')
        gap = "its file is deleted, replaced or unreadable, so at most its exported functions are "
              "named";
    if (readable) {
        open_line_cache(symbols);
        is_cached = line_cache_find(&symbols->lines, address, &cached, frames, &count);
        if (!is_cached)
            count = find_in_dwarf(symbols, address, &gap, frames);
        /* The symbol is fully qualified, even where DWARF has only the last part of the name. */
        const char *symbol = symtab_find(&symbols->symtab, address);
        if (symbol != NULL && count == 0)
            frames[count++] = (struct source_frame){0};
        if (symbol != NULL)
            frames[count - 1].symbol = symbol;
    }
    /* The functions of heapledger.h are inlined into their callers, but are not the program's. */
    size_t ours = 0;
    while (ours + 1 < count && frames[ours].file != NULL &&
           strcmp(text_base_name(frames[ours].file), "heapledger.h") == 0)
        ours++;
    count -= ours;
    struct symbol_place *place = memory_new(1, sizeof *place + count * sizeof *place->lines);
    place->gap = gap;
    place->provisional = readable && !is_cached && !symbols->has_info;
    for (; place->count < count; place->count++)
        place->lines[place->count] = describe(symbols, &frames[ours + place->count]);
    return place;
}

const struct symbol_place *symbols_find(struct symbols *symbols, uint64_t address)
{
    pthread_mutex_lock(&symbols->lock);
    uint32_t *slot = map_slot(&symbols->by_address, address);
    if (*slot == 0 || (symbols->places.at[*slot - 1]->provisional && LOAD(&cache.deferrals) == 0)) {
        *VECTOR_ADD(&symbols->places) = look_up(symbols, address);
        *slot = (uint32_t)symbols->places.count;
    }
    const struct symbol_place *place = symbols->places.at[*slot - 1];
    pthread_mutex_unlock(&symbols->lock);
    return place;
}

static char *variable_name(const char *symbol)
{
    char *name = demangle(symbol);
    for (char *tag, *end;
         (tag = strstr(name, "[abi:")) != NULL && (end = strchr(tag, ']')) != NULL;)
        memmove(tag, end + 1, strlen(end + 1) + 1);
    /* gcc appends a number to the static variables of functions. */
    char *dot = strrchr(name, '.');
    if (dot != NULL && dot != name && dot[1 + strspn(dot + 1, "0123456789")] == '\0')
        *dot = '\0';
    return name;
}

const char *symbols_find_variable(struct symbols *symbols, uint64_t address, uint64_t *end)
{
    pthread_mutex_lock(&symbols->lock);
    const char *symbol =
        load_symtab(symbols) ? symtab_find_variable(&symbols->symtab, address, end) : NULL;
    const char *name = symbol != NULL ? intern(symbols, variable_name(symbol)) : NULL;
    pthread_mutex_unlock(&symbols->lock);
    return name;
}

const char *symbols_any_of(struct symbols *symbols, const char *const *names)
{
    pthread_mutex_lock(&symbols->lock);
    const char *found = load_symtab(symbols) ? symtab_any_of(&symbols->symtab, names) : NULL;
    pthread_mutex_unlock(&symbols->lock);
    return found;
}

bool symbols_has_file(const struct symbols *symbols)
{
    return symbols->binary.elf != NULL || symbols->debug.elf != NULL;
}

bool symbols_has_section(struct symbols *symbols, const char *name)
{
    pthread_mutex_lock(&symbols->lock);
    bool found = is_readable(symbols) && elf_file_section(&symbols->binary, name) != NULL;
    pthread_mutex_unlock(&symbols->lock);
    return found;
}

void symbols_defer_dwarf(bool defer)
{
    atomic_fetch_add(&cache.deferrals, defer ? 1 : -1);
}

size_t symbols_find_aliases(struct symbols *symbols, uint64_t address, const char **names,
                            size_t room)
{
    pthread_mutex_lock(&symbols->lock);
    size_t count =
        load_symtab(symbols) ? symtab_find_names(&symbols->symtab, address, names, room) : 0;
    for (size_t i = 0; i < count; i++)
        names[i] = interner_string(&symbols->texts, names[i]);
    pthread_mutex_unlock(&symbols->lock);
    return count;
}

enum slot_use symbols_find_slot(struct symbols *symbols, struct frame_slot slot)
{
    enum slot_use use = SLOT_UNKNOWN;
    pthread_mutex_lock(&symbols->lock);
    if (is_readable(symbols)) {
        load_dwarf(symbols);
        use = symbols->info != NULL ? debug_info_find_slot(symbols->info, &slot) : use;
    }
    pthread_mutex_unlock(&symbols->lock);
    return use;
}
