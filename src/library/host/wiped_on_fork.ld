/* Gathers the variables that are marked WIPED_ON_FORK into whole pages: see storage.h. Arrays
 * come first, so that the small variables share a page. */
SECTIONS {
    .wiped_on_fork (NOLOAD) : ALIGN(CONSTANT(MAXPAGESIZE)) {
        HIDDEN(wiped_on_fork_start = .);
        *(SORT_BY_ALIGNMENT(.bss.wiped_on_fork))
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        HIDDEN(wiped_on_fork_end = .);
    }
} INSERT AFTER .bss;
