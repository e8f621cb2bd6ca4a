/* libdw's own searches need .debug_aranges, which clang leaves out, and do not look into
 * namespaces. So units and functions are indexed here, each unit when it is first needed. */
#include "command/symbol/debug_info.h"

#include "command/util/ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { MAX_NESTING = 256 };

struct compile_unit {
    Dwarf_Die die;
    bool indexed;
    uint64_t dropped_end; /* lines of code that the linker dropped lie from address 0 to here */
    struct ranges ranges;
    VECTOR(Dwarf_Die) functions;
};

struct debug_info {
    Dwarf *dwarf;
    struct ranges ranges;
    VECTOR(struct compile_unit) units;
};

static bool add_ranges(struct ranges *ranges, Dwarf_Die *die, uint64_t value)
{
    size_t before = ranges->count;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        ranges_add(ranges, start, end, value);
    return ranges->count > before;
}

struct debug_info *debug_info_open(const struct elf_file *file)
{
    if (!elf_file_section(file, ".debug_info") && !elf_file_section(file, ".zdebug_info"))
        return NULL;
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (dwarf == NULL)
        return NULL;
    struct debug_info *info = NEW(struct debug_info, 1);
    info->dwarf = dwarf;
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(&info->ranges, &die, info->units.count))
            *VECTOR_ADD(&info->units) = (struct compile_unit){.die = die};
    ranges_sort(&info->ranges);
    return info;
}

void debug_info_close(struct debug_info *info)
{
    if (info == NULL)
        return;
    VECTOR_FOR_EACH (unit, &info->units) {
        free(unit->ranges.at);
        free(unit->functions.at);
    }
    free(info->units.at);
    free(info->ranges.at);
    dwarf_end(info->dwarf);
    free(info);
}

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block;
}

static void index_functions(struct compile_unit *unit, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram && add_ranges(&unit->ranges, &die, unit->functions.count))
            *VECTOR_ADD(&unit->functions) = die;
        Dwarf_Addr start;
        Dwarf_Addr end_of_code;
        if (tag == DW_TAG_subprogram && dwarf_lowpc(&die, &start) == 0 && start == 0 &&
            dwarf_highpc(&die, &end_of_code) == 0)
            unit->dropped_end = MAX(unit->dropped_end, end_of_code);
        if (may_hold_functions(tag) && depth < MAX_NESTING)
            index_functions(unit, &die, depth + 1);
    }
}

static void index_unit(struct compile_unit *unit)
{
    uint8_t type;
    Dwarf_Die split;
    /* Under split DWARF, the unit's own DIE has the line table but no functions. */
    bool is_split = dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
                    type == DW_UT_skeleton && split.cu != NULL;
    index_functions(unit, is_split ? &split : &unit->die, 0);
    ranges_sort(&unit->ranges);
    unit->indexed = true;
}

/* Finds the call inlined directly into `scope` that holds the address. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, Dwarf_Die *found, unsigned depth)
{
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
            *found = die;
            return true;
        }
        /* A block's own ranges may be missing, or narrower than those of what it holds. */
        if (tag == DW_TAG_lexical_block && depth < MAX_NESTING &&
            find_inlined(&die, address, found, depth + 1))
            return true;
    }
    return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number);
    return (uint32_t)number;
}

static void name_frame(struct source_frame *frame, Dwarf_Die *function)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(names) && frame->symbol == NULL; i++)
        frame->symbol = text_of(function, names[i]);
    frame->start_line = number_of(function, DW_AT_decl_line);
}

static void location_at_call(struct source_frame *frame, struct compile_unit *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(&unit->die, &files, NULL) == 0 && dwarf_hasattr(call, DW_AT_call_file))
        frame->file = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
    frame->line = number_of(call, DW_AT_call_line);
}

static void location_at_address(struct source_frame *frame, struct compile_unit *unit,
                                uint64_t address)
{
    /* libdw mixes the lines of dropped code with the true ones. Give none, not a wrong one. */
    Dwarf_Line *line = address > unit->dropped_end ? dwarf_getsrc_die(&unit->die, address) : NULL;
    int number;
    if (line != NULL && dwarf_lineno(line, &number) == 0) {
        frame->file = dwarf_linesrc(line, NULL, NULL);
        frame->line = (uint32_t)number;
    }
}

size_t debug_info_find(struct debug_info *info, uint64_t address,
                       struct source_frame frames[MAX_INLINED])
{
    const struct range *range = ranges_find(&info->ranges, address);
    if (range == NULL)
        return 0;
    struct compile_unit *unit = &info->units.at[range->value];
    if (!unit->indexed)
        index_unit(unit);

    Dwarf_Die chain[MAX_INLINED]; /* outermost first */
    size_t count = 1;
    range = ranges_find(&unit->ranges, address);
    if (range != NULL) {
        chain[0] = unit->functions.at[range->value];
        while (count < MAX_INLINED && find_inlined(&chain[count - 1], address, &chain[count], 0))
            count++;
    }
    const char *folder = text_of(&unit->die, DW_AT_comp_dir);
    for (size_t i = 0; i < count; i++) {
        frames[i] = (struct source_frame){.folder = folder};
        if (range != NULL)
            name_frame(&frames[i], &chain[count - 1 - i]);
        if (i == 0)
            location_at_address(&frames[i], unit, address);
        else
            location_at_call(&frames[i], unit, &chain[count - i]);
    }
    return count;
}
