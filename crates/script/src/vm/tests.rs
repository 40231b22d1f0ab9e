//! The interpreter's shortcuts, and freeing what a script has made. Under tests/memcheck, these also
//! show that nothing freed is still in use.

use super::*;

struct NoServer;

impl Host for NoServer {
    fn call(&mut self, args: &[&[u8]], _: &Cell<u8>, reply: &mut Reply) {
        reply.array(args.len());
        args.iter().for_each(|arg| reply.bulk(arg));
    }

    fn permits(&mut self, _: &[&[u8]]) -> Result<bool, &'static str> {
        Ok(true)
    }

    fn replicate(&mut self, _: bool, _: bool) {}

    fn random_seed(&mut self) -> u64 {
        1
    }

    fn poll(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

const MEMORY_LIMIT: usize = 4 << 20;

fn compile(vm: &mut Vm, source: &str) -> Handle {
    vm.compile(source.as_bytes(), MEMORY_LIMIT).unwrap()
}

/// The reply or the error.
fn run(vm: &mut Vm, function: Handle, key: &str) -> String {
    run_with(vm, function, &[key.as_bytes()], &[b"first", b"second"])
}

fn run_with(vm: &mut Vm, function: Handle, keys: &[&[u8]], args: &[&[u8]]) -> String {
    let invocation = Invocation { function, name: b"test", keys, args, memory_limit: MEMORY_LIMIT };
    let mut reply = Reply::default();
    let outcome = vm.run(&invocation, &mut NoServer, &mut reply);
    String::from_utf8_lossy(outcome.as_ref().map_or_else(Error::as_ref, |()| reply.as_bytes()))
        .into_owned()
}

/// Scripts that leave every kind of object behind, each with the start of its reply or error.
const UNTIDY: &[(&str, &str)] = &[
    ("return #redis.call(KEYS[1] .. 'x', 1.5, ARGV[2])", ":3"),
    ("KEYS.t = {} ARGV[1] = function() end ARGV[3] = KEYS[1] .. 'y' return #ARGV", ":3"),
    ("setmetatable(KEYS, {__mode = 'v', __index = {x = 7}}) return KEYS.x", ":7"),
    ("return (KEYS.t or KEYS.x or ARGV[3]) and 0 or #ARGV[1]", ":5"),
    ("return coroutine.wrap(function(n) coroutine.yield(function() return n end) end)(4)()", ":4"),
    ("return loadstring('return #\"' .. KEYS[1] .. '\"')()", ":4"),
    ("return #cjson.new().encode(('x'):rep(3000))", ":3002"),
    ("local t = {KEYS[1]} local function f() error(t[1] .. '!') end f()", "ERR user_script:1: k"),
    ("local t = {KEYS[1]} return t.x.y", "ERR user_script:1: attempt to index field 'x'"),
];

#[test]
fn a_short_script_leaves_no_garbage() {
    let mut vm = Vm::for_scripts();
    for (source, expected) in UNTIDY {
        let function = compile(&mut vm, source);
        vm.collect();
        // The first run may enlarge the stack and other buffers.
        run(&mut vm, function, "k---");
        let used = vm.memory_used();
        for key in ["k001", "k002"] {
            let answer = run(&mut vm, function, key);
            assert!(answer.starts_with(expected), "{source}: {answer}");
            assert_eq!(vm.memory_used(), used, "{source}");
        }
    }
}

#[test]
fn scripts_may_begin_and_end_at_any_point_of_a_collection() {
    let collecting = [
        ("local t = {KEYS[1] .. 'z'} collectgarbage('step') return #t[1]", ":5"),
        ("local t = {KEYS[1] .. 'z'} collectgarbage() return #t[1]", ":5"),
        ("collectgarbage('stop') for i = 1, 1100 do ARGV[i] = KEYS[1] .. i end return 1", ":1"),
        (
            "KEYS[2] = {} return ('x'):rep(2 ^ 10):rep(2 ^ 8):rep(32)",
            "ERR Script needs more memory",
        ),
    ];
    let mut vm = Vm::for_scripts();
    let scripts: Vec<_> = (UNTIDY.iter().chain(&collecting))
        .map(|&(source, expected)| (compile(&mut vm, source), source, expected))
        .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for turn in 0..120 {
        let &(function, source, expected) = rng.choice(&scripts).unwrap();
        let answer = run(&mut vm, function, &format!("k{turn:03}"));
        assert!(answer.starts_with(expected), "{source}: {answer}");
    }
}

/// Strings are compared by address, so a string that the filter has lost differs from its next copy.
#[test]
fn no_run_makes_the_state_forget_a_string() {
    const TOO_MANY_TO_FREE: &str =
        "collectgarbage('stop') for i = 1, 2000 do ARGV[1] = 'y' .. i end";
    const COLLECTS: &str = "for i = 1, 480 do ARGV[i] = 'y' .. i end collectgarbage()";
    const GROWS_STRING_TABLE: &str =
        "local t = {} for i = 1, 32700 do t[i] = 's' .. i end t = nil collectgarbage()";
    // The collector fails when it tries to shrink the string table.
    const COLLECTS_AT_THE_LIMIT: &str = "
        collectgarbage('stop') for i = 1, 480 do ARGV[i] = 'y' .. i end
        local list pcall(function() while true do list = {list} end end) collectgarbage()";
    let names = Vec::from_iter((1..400).map(|number| format!("'c{number}'"))).join(",");
    let check = format!("for i, name in ipairs{{{names}}} do assert(name == 'c' .. i, name) end");
    for (sources, expected) in [
        (&[TOO_MANY_TO_FREE][..], "$-1"),
        (&[COLLECTS], "$-1"),
        (&[GROWS_STRING_TABLE, COLLECTS_AT_THE_LIMIT], "ERR Script needs more memory"),
    ] {
        let mut vm = Vm::for_scripts();
        let check = compile(&mut vm, &check);
        let functions = Vec::from_iter(sources.iter().map(|source| compile(&mut vm, source)));
        vm.collect();
        let mut answer = String::new();
        for function in functions {
            // Passing inputs could start a collection before the script can stop it.
            answer = run_with(&mut vm, function, &[], &[]);
        }
        assert!(answer.starts_with(expected), "{sources:?}: {answer}");
        assert_eq!(run(&mut vm, check, "key"), "$-1\r\n", "{sources:?}");
    }
}

/// The captured variables outnumber the recent upvalues, and the stack moves between captures.
#[test]
fn closures_share_a_variable_for_as_long_as_it_lives() {
    const SCRIPT: &str = "
        local function nest(depth)
            local n = depth
            local function add() n = n + 1 end
            if depth > 0 then assert(nest(depth - 1)() == depth) end
            local function get() return n end
            add()
            return get
        end
        local getters = {}
        for i = 1, 3 do getters[i] = function() return i end end
        return nest(100)() + coroutine.wrap(nest)(70)() + getters[1]() + getters[3]()";
    let mut vm = Vm::for_scripts();
    let function = compile(&mut vm, SCRIPT);
    for _ in 0..2 {
        assert_eq!(run(&mut vm, function, "key"), ":176\r\n");
    }
}

/// `loadstring` compiles the same source without hoisting.
#[test]
fn hoisting_functions_changes_no_result() {
    const STATEMENTS: &[&str] = &[
        "local $X = 1",
        "local $X = 'text'",
        "local $X",
        "local $X = $Y",
        "local $X = KEYS[1]",
        "local $X = math.floor",
        "local $X = KEYS",
        "local $X = {}",
        "local function $X() return $Y end",
        "local function $X() return $Y, $Z end",
        "local $X = function() return function() return $Y end end",
        "local function $X() $Y = 2 end",
        "local function $X() return function() $Y = 3 end end",
        "$X = 4",
        "$X, $Y = nil, nil",
        "$X = function() return $Y end",
        "$X = $Y or 5",
        "show($X)",
        "show($X())",
        "do local $X = 6 local function f() return $X end $Y = f end",
        "if KEYS[1] == 'k' then $X = 7 end",
        "repeat local function f() end show(f == $X) $X = f until #shown > 4",
    ];
    const START: &str = "
        local shown = {}
        local function show(value)
            for _ = 1, 3 do
                if type(value) == 'function' then value = select(-1, pcall(value)) end
            end
            shown[#shown + 1] = tostring(value):gsub('0x%x+', '')
        end";
    let (mut vm, mut rng) = (Vm::for_scripts(), fastrand::Rng::with_seed(1));
    let mut answer = |source: &str| {
        let function = compile(&mut vm, source);
        ["j", "k"].map(|key| run(&mut vm, function, key))
    };
    for _ in 0..300 {
        let mut source = format!("{START} local a, b = 8, 9 local function c() return a end");
        for _ in 0..rng.usize(1..8) {
            let statement = format!("\n{};", rng.choice(STATEMENTS).unwrap());
            source += &["$X", "$Y", "$Z"]
                .iter()
                .fold(statement, |text, name| text.replace(name, ["a", "b", "c"][rng.usize(..3)]));
        }
        source += " show(a) show(b) show(c) return shown";
        let plain = format!("return loadstring([==[\n{source}]==], '@user_script')()");
        assert_eq!(answer(&source), answer(&plain), "{source}");
    }
}

#[test]
fn a_run_does_not_make_constant_functions_again() {
    const SCRIPT: &str = "
        local before, call = collectgarbage('count'), redis.call
        local function first(n) return n > 0 and first(n - 1) or call end
        local function second() return first(1) end
        return (collectgarbage('count') - before) * 1024";
    let mut vm = Vm::for_scripts();
    let function = compile(&mut vm, SCRIPT);
    run(&mut vm, function, "key");
    assert_eq!(run(&mut vm, function, "key"), ":0\r\n");
}

/// Each random expression is compiled twice. In the second, each operator is a function that works on
/// text or through metamethods, which only Lua's own code for the instruction handles.
#[test]
fn shortcuts_compute_what_the_general_instructions_do() {
    const SCRIPT: &str = r"
        local function text(n) return string.format('%.17g', n) end
        local boxes = {
            __eq = function(a, b) return rawequal(a.n, b.n) end,
            __lt = function(a, b) return a.n ~= b.n and math.min(a.n, b.n) == a.n end,
        }
        local function box(n) return setmetatable({n = n}, boxes) end
        local function pick(list) return list[math.random(#list)] end
        local function expression(depth)
            if depth == 0 or math.random(4) == 1 then
                local leaf = pick{'a', 'b', 't[1]', 't.x', '3', '7', '0.5', '-2', '1e15'}
                return leaf, leaf
            end
            local operator = pick{'+', '-', '*', '/', '%'}
            local left, plain_left = expression(depth - 1)
            local right, plain_right = expression(operator:find('[/%%]') and 0 or depth - 1)
            return '(' .. left .. ' ' .. operator .. ' ' .. right .. ')',
                '(text(' .. plain_left .. ') ' .. operator .. ' text(' .. plain_right .. '))'
        end
        local function evaluate(code)
            local start = 'local a, b, t, text, box = ... return '
            return loadstring(start .. code)(5, -1.25, {11, x = 3}, text, box)
        end
        for _ = 1, 150 do
            local left, plain_left = expression(4)
            local right, plain_right = expression(1)
            assert(rawequal(evaluate(left), evaluate(plain_left)), left)
            local operator = pick{'==', '~=', '<', '<=', '>', '>='}
            local plain = 'box(' .. plain_left .. ')' .. operator .. 'box(' .. plain_right .. ')'
            assert(rawequal(evaluate(left .. operator .. right), evaluate(plain)), plain)
        end
        return 1";
    let mut vm = Vm::for_scripts();
    let function = compile(&mut vm, SCRIPT);
    assert_eq!(run(&mut vm, function, "key"), ":1\r\n");
}
