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

/* Gathers the code that a brief child runs. No child inherits the page tables of code, so it takes
 * a page fault for every 64 KiB that it enters. A name that is missing here costs only time. */
SECTIONS {
    .text.fork : {
        *(.text.fork_* .text.*_before_fork .text.*_after_fork* .text.process_start .text.host_claim
          .text.host_pid .text.host_incarnation .text.host_is_caller
          .text.host_ledger_forget_parent .text.host_ledger_publish .text.settings_select_host
          .text.settings_tree .text.lineage_of_child .text.ledger_setup .text.options_ledger_folder
          .text.ledger_map_blank_header .text.ledger_create_in .text.create.*
          .text.file_length_begin .text.file_length_demand .text.map_next .text.add_space
          .text*.make_ready .text*.ledger_append .text.*_init .text.reset_marks .text.arena_take
          .text.record_unwinder .text.time_queue_create .text.time_queue_exists
          .text.allocator_stats_describe .text.intern_text .text.intern_bytes .text.handover_ledger
          .text.handover_try .text.handover_connect_to .text.deliver .text.tree_address
          .text.text_in .text.text_format_number .text.text_add_all .text.text_concat
          .text.cpu_sampler_start .text.hook_guard_refresh_threads .text.cpu_system_call
          .text.os_block_signals .text.os_restore_signals .text.os_now .text.os_random .text.malloc
          .text.recorded_malloc .text.fast_path_allocate .text.general_path_allocate
          .text.general_path_forget .text.insert_with_care* .text.sampler_confirm
          .text.draw_countdown .text.sampling_gap .text._exit .text.exit_immediately
          .text.write_final_profile .text.brief_child_end .text.real_find)
    }
} INSERT BEFORE .text;
