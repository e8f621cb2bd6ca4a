/* A file of a host's code, with what it tells about unwinding. Addresses are the file's own. */
#pragma once

#include "command/symbol/elf_file.h"
#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/cpu/cpu.h"

#include <elfutils/libdw.h>

enum step_kind {
    STEP_NONE,    /* no information */
    STEP_LAST,    /* the frame has no caller */
    STEP_SIMPLE,  /* the fields below say all */
    STEP_COMPLEX, /* see binary_frame */
};

/* How to get from a frame to its caller. */
struct step {
    uint8_t kind;
    uint8_t base; /* this register and `offset` give the caller's stack pointer */
    int32_t offset;
    int16_t saved[QUEUE_REGISTERS]; /* where, from that pointer; 0: unchanged */
};

enum binary_role { ROLE_PLAIN, ROLE_OURS, ROLE_UNWINDER, ROLE_LOADER };

struct binary {
    char *path;
    uint64_t inode;
    uint32_t recorded; /* its index in the host's ledger, if it is known only from there */
    struct ledger_module module; /* but for its path */
    uint32_t index;              /* in the timekeeper's ledger; 0 until it is in a stack */
    enum binary_role role;
    struct elf_file file; /* closed if it cannot be found */
    Dwarf_CFI *information;
    struct map by_address;
    VECTOR(struct step) steps;
};

/* Fills in `module`, but for the bias, from `file`. */
void binary_describe(struct binary *binary, const struct identity *identity);

/* The address of the code at a page of the file. */
uint64_t binary_address_of(const struct binary *binary, uint64_t file_offset);

struct step binary_step(struct binary *binary, uint64_t address);

/* NULL, or what the caller frees. */
Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address);

/* Where the function that holds an address starts, or 0. */
uint64_t binary_function(const struct binary *binary, uint64_t address);

/* NULL unless the file has them all. */
const unsigned char *binary_bytes(const struct binary *binary, uint64_t address, size_t size);

void binary_free(struct binary *binary);
