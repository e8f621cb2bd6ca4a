/* Gathers the variables that are marked WIPED_ON_FORK into whole pages: see storage.h. */
SECTIONS {
    .wiped_on_fork (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE)) {
        HIDDEN(wiped_on_fork_start = .);
        *(.bss.wiped_on_fork)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        HIDDEN(wiped_on_fork_end = .);
    }
} INSERT AFTER .bss;
