use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{Folder, SAXPY};

#[test]
fn the_same_source_and_options_give_the_same_bytes() {
    let source = "float f(float x) { return sin(x) / (1 + x); }
        kernel void a(global float* p, int n) { for (int i = 0; i < n; i++) p[i] = f(p[i]); }
        kernel void b(global long* p, local long* q) { q[get_local_id(0)] = p[0] / p[1]; barrier(1); p[2] = q[N]; }";
    let folders = [Folder::new(), Folder::new()];
    for target in ["qpu", "ptx", "opencl"] {
        let [first, second] = folders.each_ref().map(|folder| {
            folder.write("k.cl", source);
            folder.ok(&format!("compile k.cl -DN=3 -cl-mad-enable -t {target} -o out"));
            folder.read("out")
        });
        assert!(!first.is_empty() && first == second, "{target}");
    }
}

#[test]
fn a_failure_names_its_cause_and_keeps_the_old_output() {
    let folder = Folder::new();
    folder.write("syntax.cl", "kernel void k(global int* a) {\n  a[0] = 1 +;\n}");
    folder.write("unknown.cl", "kernel void k(global int* a) { a[0] = frobnicate(1); }");
    folder.write("undefined.cl", "int missing(int);\nkernel void k(global int* a) { a[0] = missing(1); }");
    folder.write("out.o", "precious");
    folder.fails("compile syntax.cl -o out.o", "syntax.cl:2:13");
    folder.fails("compile unknown.cl -o out.o", "frobnicate");
    folder.fails("compile undefined.cl -o out.o", "undefined.cl:2:");
    folder.fails("compile absent.cl -o out.o", "cannot read absent.cl: No such file");
    folder.fails("compile saxpy.cl -cl-nonsense -o out.o", "-cl-nonsense");
    folder.fails("compile saxpy.cl -o nowhere/out.o", "cannot write nowhere/out.o");
    folder.fails("compile saxpy.cl -t opencl -o ./saxpy.cl", "is the input");
    assert_eq!(folder.read("out.o"), b"precious");
    assert_eq!(folder.read("saxpy.cl"), SAXPY.as_bytes());
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 5);
}

#[test]
fn the_default_is_an_object_that_runs_for_any_launch() {
    let folder = Folder::new();
    folder.ok("compile saxpy.cl");
    assert!(folder.read("saxpy.o").starts_with(b"\x7fELF"));
    assert!(folder.ok("disasm saxpy.o").contains("saxpy"));
    for specialize in ["0", "1"] {
        let mut command = folder.command("run saxpy.o ones:5 range:5 2 --global 3 --offset 1");
        let output = command.env("QUADRILLE_SPECIALIZE", specialize).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "y = [1.0, 3.0, 5.0, 7.0, 1.0]\n");
    }
}

#[test]
fn streams_stand_in_for_files() {
    let folder = Folder::new();
    let text = |line| String::from_utf8(folder.pipe(line, SAXPY.as_bytes()).stdout).unwrap();
    assert!(text("compile - --emit asm").contains("fmul"));
    assert!(quadrille_ir::parse(&text("compile - --emit ir")).unwrap().find_function("saxpy").is_some());
    assert!(folder.pipe("compile - -o -", SAXPY.as_bytes()).stdout.starts_with(b"\x7fELF"));
}

#[test]
fn an_output_keeps_its_link_and_its_mode() {
    let folder = Folder::new();
    folder.write("real", "old");
    std::fs::set_permissions(folder.path("real"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("real", folder.path("link")).unwrap();
    folder.ok("compile saxpy.cl -o link");
    assert!(folder.path("link").is_symlink() && folder.read("real").starts_with(b"\x7fELF"));
    assert_eq!(folder.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// The pointer's space shows only once the struct's copy has been expanded. The group's id then becomes a division.
#[test]
fn operations_from_late_regrouping_are_expanded() {
    let folder = Folder::new();
    let source = "kernel void k(global uint *out, global const uint *in, uint n) {
        struct { const uint *to[2]; } both = {{in, &n}};
        out[get_global_id(0)] = *both.to[0] / n + get_group_id(0);
    }";
    folder.write("k.cl", source);
    let mut command = folder.command("run k.cl -cl-std=CL2.0 --board pi5 zeros:6 100 7 --local 3");
    let output = command.env("QUADRILLE_SPECIALIZE", "0").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "out = [14, 14, 14, 15, 15, 15]\n");
}

#[test]
fn build_options_apply_in_order() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("my headers")).unwrap();
    folder.write("my headers/h.h", "#define H 100\r\n");
    folder.write("k.cl", "\u{feff}#include <h.h>\r\nkernel void k(global int* a) { a[0] = H + A + B; }\0");
    assert_eq!(folder.ok("run k.cl -I my~headers -DA=1 -U A -D A=10~+~10 -DB -w -cl-std=CL3.0 0"), "a = [121]\n");
}

#[test]
fn the_environment_can_keep_out_fused_operations() {
    let folder = Folder::new();
    let output = folder.command("compile saxpy.cl -t ptx").env("QUADRILLE_NO_FMA", "1").output().unwrap();
    assert_eq!(output.stdout, folder.ok("compile saxpy.cl -t ptx --no-fma").as_bytes());
    assert_ne!(output.stdout, folder.ok("compile saxpy.cl -t ptx").as_bytes());
}

#[test]
fn an_object_for_one_board_runs_on_all() {
    let folder = Folder::new();
    for made_for in ["pi3b", "pi4", "pi5"] {
        folder.ok(&format!("compile saxpy.cl --board {made_for}"));
        let text = folder.ok("disasm saxpy.o");
        assert!(
            text.contains("fmul") && !text.contains(".long") && (text.contains("thrsw") == (made_for != "pi3b")),
            "{text}"
        );
        for board in ["pi3b", "pi4", "pi5"] {
            let mut command = folder.command(&format!("run saxpy.o ones:2 range:2 2.5 --board {board}"));
            let output =
                command.envs([("QUADRILLE_SPECIALIZE", "0"), ("QUADRILLE_LISTING", "listing")]).output().unwrap();
            assert_eq!(output.stdout, b"y = [1.0, 3.5]\n");
            let was_compiled = std::fs::remove_file(folder.path("listing")).is_ok();
            assert_eq!(was_compiled, board != made_for, "{made_for} on {board}");
        }
    }
    folder.fails("disasm saxpy.o --board pi4", "for --board pi5");
    folder.fails("compile saxpy.cl --board pi4 -t ptx", "only with -t qpu");
}
