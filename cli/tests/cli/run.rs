use crate::Folder;

/// A file as NumPy writes it.
fn npy(descr: &str, is_transposed: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_transposed { "True" } else { "False" };
    let header = format!("{:117}\n", format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

#[test]
fn arguments_come_in_order_or_by_name() {
    let folder = Folder::new();
    assert_eq!(folder.ok("run saxpy.cl 1,2,3 range:3 -0.5"), "y = [1.0, 1.5, 2.0]\n");
    assert_eq!(folder.ok("run saxpy.cl a=2 x=ones:2 zeros:2 -p x -p y"), "x = [1.0, 1.0]\ny = [2.0, 2.0]\n");
    assert_eq!(folder.ok("run saxpy.cl -1,2 -3,4 1 -d interpreter"), "y = [-4.0, 6.0]\n");
    assert!(folder.ok("run saxpy.cl zeros:100 range:100 1").ends_with("98.0, 99.0] (100 values)\n"));
}

#[test]
fn vectors_structs_and_local_memory() {
    let folder = Folder::new();
    let source = "typedef struct { int a, b; } pair;
        kernel void k(global short3* out, pair p, local short3* shared, char2 c, global int* none) {
            shared[get_local_id(0)] = out[get_global_id(0)] + (short3)(p.a, p.b, c.y + !none);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = shared[1 - get_local_id(0)];
        }";
    folder.write("k.cl", source);
    assert_eq!(folder.ok("run k.cl range:2 int:10,20 2 0,0xfb null -l 2"), "out = [13, 24, 1, 0, 10, 21, -2, 0]\n");
    folder.fails("run k.cl range:2 10,20 2 0,0 null", "argument `p`: its type is not a built-in one");
}

#[test]
fn files_go_in_and_come_out() {
    let folder = Folder::new();
    let floats = |values: [f32; 6]| values.map(f32::to_le_bytes).concat();
    folder.write("x.bin", floats([1.0; 6]));
    folder.write("y.npy", npy(">f4", true, "(2, 3)", &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0].map(f32::to_be_bytes).concat()));
    assert_eq!(folder.ok("run saxpy.cl @y.npy @x.bin 10 -o y=y.npy -o y=y.bin"), "");
    let expected = floats([10.0, 11.0, 12.0, 13.0, 14.0, 15.0]);
    assert_eq!(folder.read("y.bin"), expected);
    assert_eq!(folder.read("y.npy"), npy("<f4", false, "(2,3,)", &expected));
}

#[test]
fn bad_arguments_are_explained() {
    let folder = Folder::new();
    folder.write("doubles.npy", npy("<f8", false, "(1,)", &[0; 8]));
    folder.write("short.npy", npy("<f4", false, "(3,)", &[0; 8]));
    folder.write("odd.bin", [0; 7]);
    folder.write("two.cl", "kernel void a(uchar n) {} kernel void b() {}");
    folder.fails("run saxpy.cl 1 1", "saxpy(float* y, float* x, float a) needs an argument for `a`");
    folder.fails("run saxpy.cl 1 1 1 1", "no parameter left");
    folder.fails("run saxpy.cl 1 1 b=1", "no parameter `b`");
    folder.fails("run saxpy.cl 1 1 one", "`one` is not a value of type float");
    folder.fails("run saxpy.cl 1 1 1,2", "needs a value of 4 bytes");
    folder.fails("run saxpy.cl zeros:9999999999 1 1", "argument `y`");
    folder.fails("run saxpy.cl @doubles.npy 1 1", "type double, not float");
    folder.fails("run saxpy.cl @short.npy 1 1", "do not match its shape");
    folder.fails("run saxpy.cl @odd.bin 1 1", "7 bytes");
    folder.fails("run saxpy.cl 1,2,3 1,2,3 1 -l 2", "does not divide");
    folder.fails("run saxpy.cl 1 1 1 -o a=out", "no buffer `a`");
    folder.fails("run two.cl", "-k: a, b");
    folder.fails("run two.cl -k a 256", "`256` is not a value of type uchar");
}

#[test]
fn a_fault_names_its_line_and_saves_nothing() {
    let folder = Folder::new();
    folder.write("out", "precious");
    folder.fails("run saxpy.cl ones:4 ones:64 1 -g 64 -o y=out", "saxpy.cl:3:");
    assert_eq!(folder.read("out"), b"precious");
}

#[test]
fn a_stray_access_names_its_argument_and_work_item() {
    let folder = Folder::new();
    let load =
        "out-of-bounds load of 4 bytes at offset 8192 of argument 'x', which has 8192 bytes (work-item 2048, 0, 0";
    folder.fails("run saxpy.cl ones:4096 ones:2048 1", load);
    // The counter has moved on by the time that the fault is known.
    folder.write("k.cl", "kernel void k(global int* list, global int* count) { list[atomic_inc(count)] = 1; }");
    folder.fails(
        "run k.cl zeros:5 0 -g 8",
        "store of 4 bytes at offset 20 of argument 'list', which has 20 bytes (work-item 5,",
    );
}

#[test]
fn arrays_have_shapes_that_the_launch_follows() {
    let folder = Folder::new();
    let source = "kernel void plane(global int* out, int w) {
            out[get_global_id(1) * w + get_global_id(0)] = 10 * get_global_id(1) + get_global_id(0);
        }
        kernel void row(global int2* out, global int* other) { out[get_global_id(0)] += (int)get_global_size(0); }";
    folder.write("k.cl", source);
    assert_eq!(folder.ok("run k.cl -k plane zeros:3x2 width:out -o out=o.npy -p out"), "out = [0, 1, 2, 10, 11, 12]\n");
    assert!(String::from_utf8_lossy(&folder.read("o.npy")).contains("'shape': (2,3,)"));
    assert_eq!(folder.ok("run k.cl -k plane ones:1x2x2 1"), "out = [0, 10, 20, 30]\n");
    assert_eq!(folder.ok("run k.cl -k row ones:other @o.npy -p out"), format!("out = {:?}\n", [7; 12]));
    folder.fails("run k.cl -k plane zeros:3x0 3", "`3x0` is not a count");
    folder.fails("run k.cl -k plane zeros:99999x99999x99999999999 3", "need more than");
    folder.fails("run k.cl -k plane zeros:w 3", "no buffer with a size of its own");
    folder.fails("run k.cl -k row zeros:other zeros:out", "no buffer with a size of its own");
}

#[test]
fn a_picture_has_its_header_read_and_written() {
    let folder = Folder::new();
    folder.write("in.pgm", b"P5\n# made by hand\n2 2\n255\n\x00\x33\xcc\xff");
    assert_eq!(folder.ok("run saxpy.cl zeros:x @in.pgm 2 -o y=out.pgm -p y"), "y = [0.0, 0.4, 1.6, 2.0]\n");
    let written = folder.read("out.pgm");
    assert!(written.starts_with(b"P5") && written.ends_with(b"255\n\x00\x66\xff\xff"), "{written:?}");
    folder.write("huge.pgm", b"P5 99999 99999 255 ");
    folder.write("short.pgm", b"P5 9 9 255 abc");
    folder.write("text.png", "no picture");
    folder.fails("run saxpy.cl @huge.pgm 1 1", "99999x99999 pixels");
    folder.fails("run saxpy.cl @short.pgm 1 1", "cannot use short.pgm");
    folder.fails("run saxpy.cl @text.png 1 1", "cannot use text.png");
    folder.fails("run saxpy.cl ones:4 ones:4 1 -o y=out.pgm", "a width and a height");
    assert_eq!(folder.read("out.pgm"), written);
}

#[test]
fn images_and_samplers_are_arguments() {
    let folder = Folder::new();
    let source = "kernel void shift(image2d_t in, sampler_t sampler, write_only image2d_t out) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            write_imagef(out, at, read_imagef(in, sampler, convert_float2(at) + (float2)(1, 0.5f)));
        }";
    folder.write("k.cl", source);
    folder.write("in.pgm", b"P5 2 2 255 \x00\x10\x20\x40");
    folder.ok("run k.cl @in.pgm linear,border zeros:in -o out=out.pgm");
    assert!(folder.read("out.pgm").ends_with(&[0x08, 0x08, 0x30, 0x20]));
    assert_eq!(folder.ok("run k.cl float:range:2x2 linear half:zeros:in"), "out = [0.5, 1.0, 2.5, 3.0]\n");
    folder.fails("run k.cl @in.pgm repeat zeros:in", "need normalized");
    folder.fails("run k.cl float3:@in.pgm linear zeros:in", "1, 2 or 4 channels");
    folder.fails("run k.cl zeros:2x2x2 linear zeros:in", "2 dimensions, not 3");
}

#[test]
fn the_page_keeps_source_as_text() {
    let folder = Folder::new();
    folder.write("k<b>.cl", "kernel void k(global int* a) {\r\n  a[0] = a[1] < 2; // </table><script>\r\n}");
    folder.ok("run k<b>.cl 1,1 -g 1 --html page.html");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert!(
        page.contains("a[1] &lt; 2; // &lt;/table&gt;&lt;script&gt;\n") && page.contains("k&lt;b&gt;.cl"),
        "{page}"
    );
    assert!(!page.contains("<script") && !page.contains("<b>") && page.contains("11 of 12 QPUs get no work"));
    folder.fails("profile saxpy.cl", "not a file of QUADRILLE_STATS");
    folder.write("stats", "{}");
    folder.fails("profile stats", "nothing to profile");
}

#[test]
fn the_board_and_its_memory_can_be_chosen() {
    let folder = Folder::new();
    let report = String::from_utf8(folder.pipe("run saxpy.cl 1 1 1 --board zero --profile", b"").stderr).unwrap();
    assert!(report.contains("(emulated Raspberry Pi Zero)"), "{report}");
    folder.fails("run saxpy.cl 1 1 1 --board pi2 -d cuda", "does not go with");
    let devices = |board, memory| {
        let output = folder
            .command("devices")
            .envs([("QUADRILLE_BOARD", board), ("QUADRILLE_MEMORY", memory)])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let pi4 = devices("pi4", "2000");
    assert!(
        pi4.contains("VideoCore VI (emulated Raspberry Pi 4)\n  8 compute units") && pi4.contains("2000 MiB"),
        "{pi4}"
    );
    assert!(devices("pi3b", "2000").contains("1 to 992 MiB") && devices("pi6", "1").contains("must be one of pi1"));
}

#[test]
fn the_profile_finds_the_line_that_takes_the_time() {
    let folder = Folder::new();
    let source = "kernel void k(global float* a, int n) {
        float x = a[get_global_id(0)];
        for (int i = 0; i < n; i++) x = x * x + 0.1f;
        a[get_global_id(0)] = x;
    }";
    folder.write("k.cl", source);
    let report = String::from_utf8(folder.pipe("run k.cl zeros:3072 2000 --profile", b"").stderr).unwrap();
    let row = report.lines().find(|row| row.contains("3: for (")).expect(&report);
    assert!(row.split_whitespace().next().unwrap().parse::<f64>().unwrap() > 60.0, "{report}");
    assert!(report.contains("modelled") && report.contains("floor"));
}

#[test]
fn the_profile_charges_each_barrier_to_its_own_line() {
    let folder = Folder::new();
    let source = "kernel void k(global float* a, int n) {
        float x = a[255 - get_global_id(0)];
        barrier(CLK_GLOBAL_MEM_FENCE);
        if (get_global_id(0) == 0) for (int i = 0; i < n; i++) x = x * x + 0.1f;
        a[get_global_id(0)] = x;
        barrier(CLK_GLOBAL_MEM_FENCE);
        a[256 + get_global_id(0)] = a[0];
    }";
    folder.write("k.cl", source);
    let report = String::from_utf8(folder.pipe("run k.cl zeros:512 2000 -g 256 -l 256 --profile", b"").stderr).unwrap();
    let row = report.lines().find(|row| row.contains("6: barrier(")).expect(&report);
    assert!(row.split_whitespace().nth(7).unwrap().parse::<f64>().unwrap() > 20.0, "{report}");
}

#[test]
fn the_profile_counts_idle_lanes() {
    let folder = Folder::new();
    let source = "kernel void k(global float* a, int n) {
        float x = a[get_global_id(0)];
        if (get_global_id(0) % 4 == 0)
            for (int i = 0; i < n; i++) x = mad(x, x, 0.1f);
        a[get_global_id(0)] = x;
    }";
    folder.write("k.cl", source);
    let report = String::from_utf8(folder.pipe("run k.cl zeros:3072 2000 --profile", b"").stderr).unwrap();
    let row = report.lines().find(|row| row.contains("4: for (")).expect(&report);
    let shares: Vec<f64> = row.split_whitespace().map_while(|share| share.parse().ok()).collect();
    assert!((shares[2] / shares[1] - 3.0).abs() < 0.1, "{report}");
}

#[test]
fn the_environment_can_ask_for_a_profile() {
    let folder = Folder::new();
    let variables = [("QUADRILLE_PROFILE", "1"), ("QUADRILLE_STATS", "stats")];
    assert!(folder.command("run saxpy.cl 1 1 1").envs(variables).output().unwrap().status.success());
    let stats: serde_json::Value = serde_json::from_slice(&folder.read("stats")).unwrap();
    assert!(stats["lines"].is_array(), "{stats}");
}

#[test]
fn endless_files_are_refused() {
    let folder = Folder::new();
    folder.fails("run saxpy.cl @/dev/zero 1 1", "argument `y`: /dev/zero is longer than the limit of 201326592 bytes");
    folder.fails("run /dev/zero", "longer than the limit");
}

#[test]
fn a_kernel_prints_before_its_results_or_its_fault() {
    let folder = Folder::new();
    folder.write("k.cl", "kernel void k(global int* a, int i) { printf(\"at %d\\n\", i); a[i] = 7; }");
    assert_eq!(folder.ok("run k.cl 0 0"), "at 0\na = [7]\n");
    let output = folder.pipe("run k.cl 0 5", b"");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"at 5\n"[..]));
}

#[test]
fn a_long_launch_shows_progress_on_a_terminal() {
    let folder = Folder::new();
    folder.write("k.cl", "kernel void k(global volatile int* a) { while (a[0] == 0); }");
    let mut terminal = std::process::Command::new("script");
    terminal.args(["-qc", "\"$QUADRILLE\" run k.cl 0 -d emulator", "/dev/null"]).current_dir(folder.path(""));
    terminal.envs([("QUADRILLE", env!("CARGO_BIN_EXE_quadrille")), ("SHELL", "/bin/sh"), ("QUADRILLE_TIMEOUT", "2")]);
    let shown = String::from_utf8(terminal.output().unwrap().stdout).unwrap();
    assert!(shown.contains("running on emulator: ") && shown.contains("   \rerror: stopped after 2 s"), "{shown:?}");
}

#[test]
fn a_timeout_between_cuda_grids_is_no_success() {
    let folder = Folder::new();
    let refusing = include_str!("../../../tests/tests/text/refusing_driver.c");
    let accepting = "int cuModuleLoadDataEx(void) { return 0; }";
    folder.write("driver.c", refusing.replace("cuModuleLoadDataEx", "unused") + accepting);
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"]).current_dir(folder.path(""));
    assert!(compiler.status().unwrap().success());
    folder.write("k.cl", "kernel void k() {}");
    let message = |height: u32| {
        let mut command = folder.command(&format!("run k.cl -d cuda -g 1,{height} -l 1,1"));
        command.env("LD_LIBRARY_PATH", folder.path("")).env("QUADRILLE_TIMEOUT", "1e-9");
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert_eq!(message(1), "");
    assert!(message(100_000_007).contains("QUADRILLE_TIMEOUT"));
}

/// The object was written by an earlier back end, whose launch data had another layout. Never regenerate it.
#[test]
fn a_stored_object_still_runs() {
    let folder = Folder::new();
    folder.write("saxpy.o", include_bytes!("../stored/saxpy-format-1.o"));
    assert_eq!(folder.ok("run saxpy.o y=ones:4 x=range:4 a=2.5"), "y = [1.0, 3.5, 6.0, 8.5]\n");
}

#[test]
fn processes_share_the_users_cache() {
    let folder = Folder::new();
    let start = |variable, value: &str| {
        let mut command = folder.command("run saxpy.cl y=ones:4 x=range:4 a=2.5");
        command.env("HOME", folder.path("")).env(variable, value).stdout(std::process::Stdio::piped()).spawn().unwrap()
    };
    let finish = |child: std::process::Child| {
        assert_eq!(child.wait_with_output().unwrap().stdout, b"y = [1.0, 3.5, 6.0, 8.5]\n");
    };
    let entries = |directory| -> usize {
        folder.path(directory).read_dir().unwrap().map(|it| it.unwrap().path().read_dir().unwrap().count()).sum()
    };
    finish(start("QUADRILLE_CACHE", "0"));
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
    [(); 8].map(|()| start("QUADRILLE_CACHE", "")).into_iter().for_each(finish);
    finish(start("QUADRILLE_CACHE", "here"));
    finish(start("XDG_CACHE_HOME", folder.path("xdg").to_str().unwrap()));
    assert_eq!([".cache/quadrille", "here", "xdg/quadrille"].map(entries), [1; 3]);
}
