// Allocates inside the standard library, and in a destructor that the C library calls.
struct Late;

impl Drop for Late {
    #[inline(always)]
    fn drop(&mut self) {
        keep(Vec::<u8>::with_capacity(700000));
    }
}

thread_local!(static LATE: Late = Late);

#[inline(always)]
fn keep(bytes: Vec<u8>) {
    let start = bytes.leak().as_ptr();
    unsafe { std::ptr::read_volatile(&start) };
}

#[inline(never)]
fn read() {
    keep(std::fs::read("/bin/bash").unwrap());
}

fn main() {
    read();
    std::thread::spawn(|| LATE.with(|_| ())).join().unwrap();
}
