//! Compiles Lua 5.1 from the `lua-src` crate, with the changes in [`edits`] applied.

mod edits;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use edits::EDITS;

/// The parts of Lua that are compiled. Files, modules and the debug library are left out.
const UNITS: &[&str] = &[
    "lapi", "lcode", "ldebug", "ldo", "ldump", "lfunc", "lgc", "llex", "lmem", "lobject",
    "lopcodes", "lparser", "lstate", "lstring", "ltable", "ltm", "lundump", "lvm", "lzio",
    "lauxlib", "lbaselib", "lmathlib", "lstrlib", "ltablib",
];

const OWN_UNITS: &[&str] = &["extensions", "strings", "tables", "heap", "hoisting"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let patched = out.join("patched");
    fs::create_dir_all(&patched)?;

    for entry in fs::read_dir(locate_sources(&out.join("stock"))?)? {
        let entry = entry?;
        let mut text = fs::read_to_string(entry.path())?;
        for edit in EDITS.iter().copied().flatten().filter(|edit| entry.file_name() == edit.file) {
            if text.matches(edit.find).count() != 1 {
                return Err(format!("{} must hold {:?} once", edit.file, edit.find).into());
            }
            text = text.replace(edit.find, &edit.put.replace("$0", edit.find));
        }
        fs::write(patched.join(entry.file_name()), text)?;
    }

    // One translation unit lets the compiler inline across Lua's modules. <stdio.h> comes
    // first, because Lua has a macro named `getline`.
    let mut whole = String::from("#include <stdio.h>\n#include \"extensions.h\"\n");
    whole.extend(UNITS.iter().chain(OWN_UNITS).map(|unit| format!("#include \"{unit}.c\"\n")));
    fs::write(patched.join("whole.c"), whole)?;
    let mut build = cc::Build::new();
    if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        // `%` rounds down. The C library has one instruction for that on any recent processor,
        // where the compiler must write ten.
        build.flag("-fno-builtin-floor");
    }
    build
        .file(patched.join("whole.c"))
        .includes([Path::new("build"), &patched])
        .define("luaall_c", None)
        .define("LUA_CORE", None)
        .define("LUA_LIB", None)
        .define("LUA_USE_POSIX", None)
        .define("_GNU_SOURCE", None)
        // Lua's range checks, the one in `unpack` among them, count on signed overflow wrapping
        // (CVE-2025-46817).
        .flag("-fwrapv")
        // Otherwise Lua's libraries could not inline the API that they are written against.
        .flag("-fvisibility=hidden")
        .flag("-fno-plt")
        // A wide load of two fields that were just stored one by one stalls.
        .flag("-fno-tree-slp-vectorize")
        // These would merge the interpreter's jumps from one instruction to the next.
        .flag_if_supported("-fno-gcse")
        .flag_if_supported("-fno-crossjumping")
        // Most loops that clear an array are over before a call of `memset` has begun.
        .flag_if_supported("-fno-tree-loop-distribute-patterns")
        .opt_level(3)
        .warnings(false)
        .try_compile("lua")?;
    Ok(())
}

/// `lua-src` builds Lua but does not tell where its sources are. The C compiler does, in the
/// dependency list that it writes beside each object.
fn locate_sources(scratch: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let flags = env::var("CFLAGS").unwrap_or_default();
    set_c_flags(&format!("{flags} -MMD"));
    let stock = lua_src::Build::new()
        .out_dir(scratch)
        .opt_level("0")
        .debug(false)
        .try_build(lua_src::Lua51)?;
    set_c_flags(&flags);

    for entry in fs::read_dir(stock.lib_dir())? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with("lapi.d") {
            let rule = fs::read_to_string(path)?.replace("\\\n", "").replace("\\ ", " ");
            let (_object, inputs) = rule.split_once(": ").ok_or("malformed lapi.d")?;
            let (folder, _) = inputs.split_once("lapi.c").ok_or("malformed lapi.d")?;
            return Ok(folder.trim_start().into());
        }
    }
    Err("the C compiler wrote no dependency list for lapi.c".into())
}

#[expect(unsafe_code)]
fn set_c_flags(flags: &str) {
    // SAFETY: the build script has one thread.
    unsafe { env::set_var("CFLAGS", flags) }
}
