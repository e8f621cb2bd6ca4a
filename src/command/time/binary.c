#include "command/time/binary.h"

#include <dwarf.h>
#include <string.h>

enum { MOST_STEPS = 1 << 18 };

static bool next_segment(const struct binary *binary, GElf_Word type, int *index,
                         GElf_Phdr *segment)
{
    while (binary->file.elf != NULL && gelf_getphdr(binary->file.elf, (*index)++, segment) != NULL)
        if (segment->p_type == type)
            return true;
    return false;
}

void binary_describe(struct binary *binary, const struct identity *identity)
{
    struct ledger_module *module = &binary->module;
    module->stamp = identity->stamp;
    module->build_id_size = identity->build_id_size;
    memcpy(module->build_id, identity->build_id, sizeof module->build_id);
    GElf_Phdr segment;
    for (int i = 0; next_segment(binary, PT_LOAD, &i, &segment);) {
        if (!(segment.p_flags & PF_X))
            continue;
        if (module->code_end == 0) {
            module->code_start = segment.p_vaddr;
            module->code_offset = segment.p_offset;
        }
        module->code_end = segment.p_vaddr + segment.p_memsz;
    }
}

uint64_t binary_address_of(const struct binary *binary, uint64_t file_offset)
{
    GElf_Phdr segment;
    for (int i = 0; next_segment(binary, PT_LOAD, &i, &segment);)
        if ((segment.p_flags & PF_X) && file_offset < segment.p_offset + segment.p_filesz)
            return file_offset + segment.p_vaddr - segment.p_offset;
    return file_offset;
}

const unsigned char *binary_bytes(const struct binary *binary, uint64_t address, size_t size)
{
    GElf_Phdr segment;
    for (int i = 0; next_segment(binary, PT_LOAD, &i, &segment);) {
        uint64_t into = address - segment.p_vaddr;
        if (into >= segment.p_filesz || size > segment.p_filesz - into)
            continue;
        size_t whole;
        const char *bytes = elf_rawfile(binary->file.elf, &whole);
        uint64_t offset = segment.p_offset + into;
        if (bytes != NULL && offset <= whole && size <= whole - offset)
            return (const unsigned char *)bytes + offset;
    }
    return NULL;
}

/* Searches the table in .eh_frame_hdr, in the one encoding that linkers give it. */
uint64_t binary_function(const struct binary *binary, uint64_t address)
{
    enum { COUNT_AT = 8, TABLE_AT = 12, ENTRY = 8 };
    static const unsigned char usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Phdr segment;
    const unsigned char *table = next_segment(binary, PT_GNU_EH_FRAME, &(int){0}, &segment)
                                     ? binary_bytes(binary, segment.p_vaddr, segment.p_filesz)
                                     : NULL;
    if (table == NULL || segment.p_filesz < TABLE_AT || memcmp(table, usual, sizeof usual) != 0)
        return 0;
    uint32_t count;
    memcpy(&count, table + COUNT_AT, sizeof count);
    uint64_t found = 0;
    for (size_t low = 0, high = MIN(count, (segment.p_filesz - TABLE_AT) / ENTRY); low < high;) {
        size_t middle = low + (high - low) / 2;
        int32_t distance;
        memcpy(&distance, table + TABLE_AT + middle * ENTRY, sizeof distance);
        if (segment.p_vaddr + (uint64_t)distance > address) {
            high = middle;
        } else {
            found = segment.p_vaddr + (uint64_t)distance;
            low = middle + 1;
        }
    }
    return found;
}

Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address)
{
    if (binary->information == NULL && binary->file.elf != NULL)
        binary->information = dwarf_getcfi_elf(binary->file.elf);
    Dwarf_Frame *frame;
    return dwarf_cfi_addrframe(binary->information, address, &frame) == 0 ? frame : NULL;
}

static enum step_kind simplify(Dwarf_Frame *frame, struct step *step)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(frame, CPU_PC, room, &operations, &count) != 0 || count == 0)
        return STEP_LAST;
    bool is_signal;
    if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != CPU_PC || is_signal ||
        dwarf_frame_cfa(frame, &operations, &count) != 0 || count != 1 ||
        operations->atom != DW_OP_bregx || operations->number >= QUEUE_REGISTERS ||
        operations->number2 > INT32_MAX)
        return STEP_COMPLEX;
    step->base = (uint8_t)operations->number;
    step->offset = (int32_t)operations->number2;
    for (int i = 0; i < QUEUE_REGISTERS; i++) {
        if (dwarf_frame_register(frame, i, room, &operations, &count) != 0)
            return STEP_COMPLEX;
        if (count == 0 ||
            (i == CPU_SP && count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
             operations[1].atom == DW_OP_stack_value))
            continue;
        if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
            operations[1].atom != DW_OP_plus_uconst ||
            operations[1].number != (uint64_t)(int16_t)operations[1].number)
            return STEP_COMPLEX;
        step->saved[i] = (int16_t)operations[1].number;
    }
    return STEP_SIMPLE;
}

struct step binary_step(struct binary *binary, uint64_t address)
{
    if (binary->steps.count >= MOST_STEPS) {
        map_free(&binary->by_address);
        binary->steps.count = 0;
    }
    uint32_t *slot = map_slot(&binary->by_address, address);
    if (*slot == 0) {
        struct step step = {.kind = STEP_NONE};
        Dwarf_Frame *frame = binary_frame(binary, address);
        if (frame != NULL)
            step.kind = (uint8_t)simplify(frame, &step);
        free(frame);
        *VECTOR_ADD(&binary->steps) = step;
        *slot = (uint32_t)binary->steps.count;
    }
    return binary->steps.at[*slot - 1];
}

void binary_free(struct binary *binary)
{
    if (binary->information != NULL)
        dwarf_cfi_end(binary->information);
    elf_file_close(&binary->file);
    map_free(&binary->by_address);
    free(binary->steps.at);
    free(binary->path);
    free(binary);
}
