use std::os::unix::fs::PermissionsExt;

use crate::Folder;

#[test]
fn install_registers_a_copy_and_removes_it() {
    const LIBRARY: &str = "sd card/usr/local/lib/libquadrille_opencl.so";
    const ICD_FILE: &str = "sd card/etc/OpenCL/vendors/quadrille.icd";
    let folder = Folder::new();
    for contents in [b"\x7fELF old", b"\x7fELF new"] {
        folder.write("driver.so", contents);
        folder.ok("install --library driver.so --root sd~card");
        assert_eq!(folder.read(LIBRARY), contents);
    }
    assert_eq!(folder.read(ICD_FILE), b"/usr/local/lib/libquadrille_opencl.so\n");
    assert_eq!(folder.path(LIBRARY).metadata().unwrap().permissions().mode() & 0o777, 0o644);
    folder.fails("install --library saxpy.cl --root sd~card", "not a shared library");
    assert_eq!(folder.read(LIBRARY), b"\x7fELF new");
    folder.ok("install --remove --root sd~card");
    assert!(!folder.path(LIBRARY).exists() && !folder.path(ICD_FILE).exists());

    folder.write(ICD_FILE, "/usr/lib/from-a-package.so\n");
    assert!(folder.ok("install --remove --root sd~card").contains("nothing to remove"));
    assert!(folder.path(ICD_FILE).exists());
}

#[test]
fn the_doctor_names_the_version() {
    let report = String::from_utf8(Folder::new().pipe("doctor", b"").stdout).unwrap();
    assert!(report.starts_with("Quadrille") && report.contains(env!("CARGO_PKG_VERSION")), "{report}");
}

#[test]
fn the_self_test_reports_each_check() {
    let folder = Folder::new();
    let report = folder.ok("selftest both-tmus copy");
    assert!(
        report.contains("emulated") && report.contains("\nboth-tmus ") && report.ends_with("2 of 2 checks passed.\n")
    );
    let list = folder.ok("selftest --list -d interpreter");
    assert!(list.starts_with("copy ") && !list.contains("both-tmus"));
    folder.fails("selftest nonsense", "no check `nonsense`");
}

/// A script stands for cargo, whose build would take minutes.
#[test]
fn a_command_without_its_driver_builds_one_once() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("bin")).unwrap();
    let cargo = r#"#!/bin/sh
        grep -q quadrille_opencl "$5" && mkdir "$7/release" && echo built >> builds &&
        printf '\177ELF' > "$7/release/libquadrille_opencl.so""#;
    folder.write("cargo.txt", cargo);
    let run = |line: &str| {
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", line, env!("CARGO_BIN_EXE_quadrille")]).current_dir(folder.path("")).env_clear();
        let output = shell.env("HOME", folder.path("")).env("PATH", "bin:/usr/bin:/bin").output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(run("cp \"$0\" bin && install cargo.txt bin/cargo"), "");
    assert!(run("quadrille install --root root").contains("run `quadrille driver` first"));
    let named = run("cat $(quadrille driver)quadrille.icd");
    assert!(named.ends_with("/lib/quadrille/libquadrille_opencl.so\n"), "{named}");
    assert!(run("quadrille driver && quadrille install --root root").contains("Registered"));
    assert_eq!(folder.read("builds"), b"built\n");
    run("touch -d yesterday lib/quadrille/*.so && quadrille driver");
    assert_eq!(folder.read("builds"), b"built\nbuilt\n", "a driver from before an upgrade is built again");
}
