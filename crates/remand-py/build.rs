//! Lets plain `cargo build`, as well as maturin, link the extension on macOS.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
