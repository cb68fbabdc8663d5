//! The disk cache. Generating code replaces an entry's file, so an unchanged inode shows that nothing was generated.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use quadrille_hostrt::{Buffer, Context, Device, Geometry, Program, QpuOptions, Queue, Settings};

/// Its private array gives it a twin, and so a second entry.
const INDEXED: &str = "kernel void k(global int *a, int n) {
    int table[64];
    for (int i = 0; i < 64; i++) table[i] = i * n;
    a[0] = table[a[0]];
}";
const ADD: &str = "kernel void k(global int *a, int n) { a[0] += n; }";

fn settings(directory: &Path) -> Settings {
    Settings { cache: Some(directory.into()), ..Settings::default() }
}

/// The word that starts as 3, after a launch on a new device.
fn run(settings: Settings, source: &str, n: i32) -> i32 {
    let context = Context::with_settings(&Device::emulator(0).unwrap(), settings);
    let (kernel, word) =
        (Program::build(&context, source, "").unwrap().kernel("k"), Buffer::from_slice(&context, &[3]).unwrap());
    let command = kernel.unwrap().launch(&Geometry::new(&[1]), &[(&word).into(), n.into()]).unwrap();
    Queue::new(&context).unwrap().run(command, &[]).unwrap();
    word.to_vec().unwrap()[0]
}

/// Each file with its inode.
fn entries(directory: &Path) -> BTreeMap<PathBuf, u64> {
    let files = directory.read_dir().unwrap().flat_map(|folder| folder.unwrap().path().read_dir().unwrap());
    files.map(Result::unwrap).map(|file| (file.path(), file.metadata().unwrap().ino())).collect()
}

#[test]
fn a_second_run_generates_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let (directory, listing) = (scratch.path().join("new/cache"), scratch.path().join("listing"));
    let listed = || Settings { listing_file: Some(listing.clone()), ..settings(&directory) };
    assert_eq!(run(listed(), INDEXED, 5), 15);
    let (first, code) = (entries(&directory), fs::read_to_string(&listing).unwrap());
    assert_eq!(run(listed(), INDEXED, 5), 15);
    assert_eq!((first.len(), &first), (2, &entries(&directory)));
    assert_eq!(fs::read_to_string(&listing).unwrap(), code.repeat(2));
    assert!(first.keys().chain([&directory]).all(|path| path.metadata().unwrap().mode() & 0o077 == 0));
}

#[test]
fn whatever_changes_the_code_changes_the_key() {
    let scratch = tempfile::tempdir().unwrap();
    let plain = settings(scratch.path());
    let runs = [
        (plain.clone(), ADD, 1, 4),
        (plain.clone(), ADD, 2, 5),
        (plain.clone(), &ADD.replace('+', "*"), 2, 6),
        (Settings { specialize: false, ..plain.clone() }, ADD, 2, 5),
        (Settings { profile_lines: true, ..plain.clone() }, ADD, 2, 5),
        (Settings { qpu: QpuOptions { lanes: Some(8), ..plain.qpu }, ..plain.clone() }, ADD, 2, 5),
    ];
    for (count, (settings, source, n, expected)) in (1..).zip(runs) {
        assert_eq!(run(Settings { check_loads: false, ..settings }, source, n), expected);
        assert_eq!(entries(scratch.path()).len(), count);
    }
}

#[test]
fn a_bad_entry_is_replaced() {
    let [scratch, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    run(settings(scratch.path()), ADD, 1);
    run(settings(other.path()), ADD, 2);
    let [path, other] = [&scratch, &other].map(|it| entries(it.path()).pop_first().unwrap().0);
    let good = fs::read(&path).unwrap();
    let flipped = (0..good.len()).step_by(97).map(|at| [&good[..at], &[good[at] ^ 4], &good[at + 1..]].concat());
    for bad in flipped.chain([Vec::new(), good[..good.len() - 1].to_vec(), fs::read(other).unwrap()]) {
        fs::write(&path, bad).unwrap();
        assert_eq!(run(settings(scratch.path()), ADD, 1), 4);
        assert!(fs::read(&path).unwrap() == good);
    }
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    run(settings(scratch.path()), ADD, 1);
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(run(settings(&path), ADD, 1), 4, "a cache that cannot be written is no fault");
}

#[test]
fn only_the_oldest_entries_make_way() {
    let scratch = tempfile::tempdir().unwrap();
    run(settings(scratch.path()), ADD, 1);
    let path = entries(scratch.path()).pop_first().unwrap().0;
    fs::remove_file(&path).unwrap();
    let names = ["recent.quadrille-code", "older.quadrille-code", "not ours"].map(|name| path.with_file_name(name));
    for (name, days) in names.iter().zip(1..) {
        let file = File::create(name).unwrap();
        file.set_len(2 << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    }
    run(settings(scratch.path()), ADD, 1);
    assert_eq!((path.exists(), names.map(|name| name.exists())), (true, [true, false, true]));
}
