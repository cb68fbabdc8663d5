use crate::{parse, verify};

#[test]
fn each_rule_is_enforced() {
    for (from, to, message) in [
        ("build v7, v8", "build v7, v11", "does not dominate"),
        ("add v10, i32 -1", "add v11, i32 -1", "does not dominate"),
        ("add v10, i32 -1", "add v10, i64 -1", "cannot take (i32, i64) and give i32"),
        ("block1(v7), block3", "block1, block3", "do not match the parameters of block1"),
        ("jump block4", "jump block0", "leads to the entry"),
        ("branch v9", "branch v8", "not a bool"),
        ("return v6", "return", "result type"),
        ("slotaddr slot0", "slotaddr slot1", "SlotAddr"),
        ("printf format0", "printf format1", "Printf"),
        ("extract 1", "extract 2", "Extract"),
        ("align 4 v5, v3", "align 4 v3, v5", "Copy"),
        ("load align 1", "load align 3", "power of two"),
        ("v25: i8 =", "v25: i8x5 =", "no value can have the type i8x5"),
        ("at file0:3:4", "at file1:3:4", "in no file"),
        (", 4: @table", ", 5: @table", "relocation lies outside"),
        ("\"int\" value", "\"int\" buffer", "kernel parameter 'n'"),
        ("as field 0", "as field 1", "kernel parameter 'in_width'"),
        ("buffer as variables", "buffer", "a hidden parameter comes before"),
    ] {
        let module = parse(&include_str!("../fixtures/everything.qir").replace(from, to)).unwrap();
        let error = verify(&module).unwrap_err().to_string();
        assert!(error.contains(message), "{to}: {error}");
    }
}
