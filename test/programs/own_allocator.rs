// A program with its own GlobalAlloc, and a thread whose code a release build inlines into std's.
use std::alloc::{GlobalAlloc, Layout, System};

struct Counting;

#[inline(never)]
unsafe fn take(layout: Layout) -> *mut u8 {
    let block = System.alloc(layout);
    std::ptr::read_volatile(&block)
}

unsafe impl GlobalAlloc for Counting {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = take(layout);
        std::ptr::read_volatile(&block)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[inline(never)]
fn fill() {
    println!("{:p}", Vec::<u8>::with_capacity(900000).leak().as_ptr());
}

fn main() {
    fill();
    let work = || println!("{:p}", Vec::<u8>::with_capacity(500000).leak().as_ptr());
    std::thread::spawn(work).join().unwrap();
}
