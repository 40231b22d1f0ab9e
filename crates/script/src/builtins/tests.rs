//! What a comparison with Redis cannot show. The transcripts and the differential test have the rest.
#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::thread;

use mlua_sys as lua;

/// Runs each script in turn in one state, and returns its result or its error as text.
fn run<const N: usize>(scripts: [&str; N]) -> [String; N] {
    // SAFETY: the state is live until it is closed, and the scripts run protected.
    unsafe {
        let state = lua::luaL_newstate();
        lua::lua_cpcall(state, lua::luaopen_base, std::ptr::null_mut());
        lua::lua_cpcall(state, lua::luaopen_string, std::ptr::null_mut());
        let builtins = super::open(state);
        let results = scripts.map(|script| {
            let script = format!("return tostring(select(2, pcall(function() {script} end)))");
            assert_eq!(lua::luaL_loadstring(state, CString::new(script).unwrap().as_ptr()), 0);
            assert_eq!(lua::lua_pcall(state, 0, 1, 0), 0);
            builtins.reset();
            CStr::from_ptr(lua::lua_tostring(state, -1)).to_string_lossy().into_owned()
        });
        lua::lua_close(state);
        results
    }
}

#[test]
fn settings_last_for_one_script() {
    let results = run([
        "cjson.encode_number_precision(3) return cjson.encode(1 / 3)",
        "return cjson.encode(1 / 3)",
        "cjson.new().encode_number_precision(3) return cjson.encode(1 / 3)",
    ]);
    assert_eq!(results, ["0.333", "0.33333333333333", "0.33333333333333"]);
}

#[test]
fn the_deepest_nesting_fits_well_within_a_scripts_stack() {
    let scripts = [
        "cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5))",
        "cjson.decode_max_depth(1e9) cjson.decode(('{\"a\":'):rep(1e5))",
        "cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)",
        "cjson.encode_max_depth(1e9) local t = {} t.a = t cjson.encode(t)",
        r"cmsgpack.unpack(('\145'):rep(1e5))",
        r"cmsgpack.unpack(('\129'):rep(1e5))",
    ];
    let small = thread::Builder::new().stack_size(5 << 20);
    let results = small.spawn(move || run(scripts)).unwrap().join().unwrap();
    let errors = [
        "Found too many nested data structures (7999) at character 7999",
        "Found too many nested data structures (4000) at character 19996",
        "Cannot serialise, excessive nesting (7998)",
        "Cannot serialise, excessive nesting (4000)",
        "stack overflow (in function mp_decode_to_lua_array)",
        "use unpack_one or unpack_limit instead.)",
    ];
    for (result, error) in results.iter().zip(errors) {
        assert!(result.ends_with(error), "{result}");
    }
}

#[test]
fn output_survives_collections_while_it_grows() {
    let results = run([r#"
        collectgarbage('setpause', 0)
        local t = {}
        for i = 1, 2000 do t[i] = ('"'):rep(i % 50) .. i end
        local json, packed = cjson.decode(cjson.encode(t)), cmsgpack.unpack(cmsgpack.pack(t))
        for i = 1, #t do assert(json[i] == t[i] and packed[i] == t[i]) end
        local long = cjson.encode(t)
        return cjson.decode(cjson.encode(long)) == long
    "#]);
    assert_eq!(results, ["true"]);
}

#[test]
fn output_of_exponential_size_is_refused() {
    let [result] =
        run(["local t = ('x'):rep(2 ^ 20) for _ = 1, 15 do t = {t, t, t, t} end cmsgpack.pack(t)"]);
    assert!(result.ends_with("resulting string too large"), "{result}");
}
