// Four threads each keep a buffer and panic; then the main thread panics too.
#[inline(never)]
fn keep() -> usize {
    vec![1u8; 70000].leak().as_ptr() as usize
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let threads: Vec<_> = (0..4).map(|_| std::thread::spawn(|| panic!("{}", keep()))).collect();
    let panics = threads.into_iter().filter_map(|thread| thread.join().err()).count();
    println!("{panics} panics");
    panic!();
}
