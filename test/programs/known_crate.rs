// Rust sites: a module, and a function inlined into its caller.
mod shop {
    #[inline(always)]
    fn make() -> Vec<u8> {
        Vec::with_capacity(54321) // line of make
    }

    #[inline(never)]
    pub fn fill() -> &'static mut [u8] {
        make().leak() // line of fill
    }
}

fn main() {
    println!("{:p}", shop::fill().as_ptr());
}
