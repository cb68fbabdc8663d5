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
