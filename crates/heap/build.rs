//! Compiles mimalloc with the server's options, from the unchanged sources in `libmimalloc-sys`.
//!
//! That crate takes options only from the environment, which a package cannot set for
//! `cargo install --git`. The archive made here is linked whole and comes first, so it defines
//! every symbol, and the linker takes nothing from that crate's own archive.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let include = PathBuf::from(env::var_os("DEP_MIMALLOC_INCLUDE").expect("libmimalloc-sys"));
    let mut build = cc::Build::new();
    build.include(&include).file(include.with_file_name("src").join("static.c"));

    // Size classes 8 bytes apart, not 16, so a short key with an expiry takes 40 bytes, not 48.
    build.define("MI_MAX_ALIGN_SIZE", "8");
    // The server asks for huge pages itself, in `src/huge_pages.rs`.
    build.define("MI_NO_THP", "1");

    // The rest is what `libmimalloc-sys` chooses by default.
    build.define("MI_DEBUG", "0").define("NDEBUG", "1").define("MI_NO_CXX_NEW_HANDLER", "1");
    build.flag("-fvisibility=hidden").warnings(false);
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "musl") {
        build.define("MI_LIBC_MUSL", "1").flag("-ftls-model=local-dynamic");
    } else {
        build.flag("-ftls-model=initial-exec");
    }
    build.link_lib_modifier("+whole-archive").compile("slotwise_mimalloc");
}
